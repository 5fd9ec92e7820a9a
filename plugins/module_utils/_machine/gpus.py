"""This machine's GPUs, as nvidia-smi and CUDA tell of them."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from typing import NamedTuple

from .._job.errors import Unavailable
from .._job.types import Gpu

PROCESS_QUERY = ["--query-compute-apps=gpu_uuid,pid,process_name", "--format=csv,noheader"]
# Without persistence mode, the driver takes seconds to wake each GPU.
TIMEOUT = 30
SILENCE = f"the GPUs' driver has not answered within {TIMEOUT}s"
# With 14 it has answered in full, and warns of a card's damaged logbook.
_GOOD_EXIT_CODES = (0, 14)
# These keep a CUDA context for as long as the machine is up, and compute nothing of their own.
_BYSTANDERS = ("nvidia-cuda-mps-server", "gnome-remote-desktop-daemon")
# In a process of its own, since CUDA reads its variables only once.
_ASK_CUDA = """
import ctypes, uuid
cuda, count, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
cuda.cuInit(0)
cuda.cuDeviceGetCount(ctypes.byref(count))
for number in range(count.value):
    answer = ctypes.create_string_buffer(16)
    cuda.cuDeviceGet(ctypes.byref(device), number)
    cuda.cuDeviceGetUuid(answer, device)
    print("GPU-%s" % uuid.UUID(bytes=answer.raw))
"""


class Computing(NamedTuple):
    pid: str  # It is "[N/A]" where the driver cannot tell.
    program: str


def listed(nvidia_smi: str, variables: Mapping[str, str]) -> list[Gpu]:
    """In the order of the PCI bus, without those that MIG has split. Raises Unavailable if nvidia-smi fails."""
    exit_code, text = _call([nvidia_smi, "-L"], variables)
    found = re.findall(r"^GPU (\d+): (.*) \(UUID: (GPU-[\w-]+)\)", text, re.MULTILINE)
    if not found and exit_code:
        raise _failure(exit_code, text)
    # Some programs take only numbers. But CUDA counts differently past a GPU that is broken, or is split by MIG.
    are_numbers_safe = exit_code in _GOOD_EXIT_CODES and "UUID: MIG-" not in text
    are_numbers_safe &= [int(index) for index, _, _ in found] == list(range(len(found)))
    return [
        Gpu(index=int(index), model=model, uuid=uuid, cuda_name=index if are_numbers_safe else uuid)
        for index, model, uuid in found
        if not re.search(rf"{uuid}\)\s+MIG ", text)
    ]


def visible(gpus: list[Gpu], variables: Mapping[str, str]) -> list[Gpu]:
    """Those that a program with these variables would see."""
    value = variables.get("CUDA_VISIBLE_DEVICES")
    if value is None:
        return gpus
    if value and variables.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        # By default CUDA puts first the GPU that it takes for the fastest, and only CUDA knows which that is.
        exit_code, text = _call([sys.executable, "-IS", "-c", _ASK_CUDA], variables)
        if not exit_code:
            return [gpu for gpu in gpus if gpu["uuid"] in text.split()]
    named: list[Gpu] = []
    for word in map(str.strip, value.split(",")):
        found = [gpu for gpu in gpus if _is_named(gpu, word)]
        if len(found) != 1:  # CUDA stops at the first that it does not know.
            break
        named += found
    return [gpu for gpu in gpus if gpu in named]


def _is_named(gpu: Gpu, word: str) -> bool:
    if word.isdecimal():
        return int(word) == gpu["index"]
    return word.startswith("GPU-") and gpu["uuid"].lower().startswith(word.lower())


def computing(nvidia_smi: str, variables: Mapping[str, str]) -> dict[str, Computing]:
    return computing_in(*_call([nvidia_smi, *PROCESS_QUERY], variables))


def computing_in(exit_code: int, answer: str) -> dict[str, Computing]:
    """By UUID, a process that computes on that GPU. Raises Unavailable if the query has failed."""
    if exit_code not in _GOOD_EXIT_CODES:
        raise _failure(exit_code, answer)
    rows = re.findall(r"^(GPU-[\w-]+), *([^,\n]*),? *(.*)", answer, re.MULTILINE)
    found = [(uuid, Computing(pid, os.path.basename(path.partition(" -")[0]))) for uuid, pid, path in rows]
    return {uuid: process for uuid, process in found if process.program not in _BYSTANDERS}


def _failure(exit_code: int, output: str) -> Unavailable:
    said = output.strip().partition("\n")[0].partition(". ")[0].rstrip(".")
    return Unavailable(f"nvidia-smi fails ({said or f'exit code {exit_code}'})")


def _call(argv: list[str], variables: Mapping[str, str]) -> tuple[int, str]:
    # subprocess.run would wait for it after the timeout, and on a sick GPU it cannot be killed.
    try:
        process = subprocess.Popen(
            argv, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        output = process.communicate(timeout=TIMEOUT)[0]
    except OSError as error:
        return 126, str(error)
    except subprocess.TimeoutExpired:
        process.kill()
        raise Unavailable(SILENCE) from None
    return process.returncode, output.decode(errors="replace")
