"""A process that is left behind as a supervisor is, to see whether it lives on and whether other hosts reach it."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from .._job.messages import Canary
from .._job.typed import known
from .._job.types import Process
from .._machine import network, processes

_TIMEOUT = 5
# The alarm ends it if the doctor is interrupted.
_PROGRAM = """\
import contextlib, signal, socket, sys  # jobyard doctor
signal.alarm(int(sys.argv[1]))
listener = socket.socket(fileno=int(sys.argv[3])) if sys.argv[3:] else signal.pause()
while True:
    with contextlib.suppress(OSError), listener.accept()[0] as connection:
        connection.sendall(sys.argv[2].encode())
"""


def start(lifetime: int, address: str | None = None) -> Canary:
    """With an address it listens as a gang's leader would, and tells every caller a random word."""
    word = os.urandom(8).hex()
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(network.listen(address)) if address else None
        inherited = [listener.fileno()] if listener else []
        process = subprocess.Popen(
            [sys.executable, "-IS", "-c", _PROGRAM, str(lifetime), word, *map(str, inherited)],
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=inherited,
            start_new_session=True,
        )
        listens_on, port = listener.getsockname()[:2] if listener else (None, None)
    return Canary(process=processes.identity(process.pid), word=word, address=address, listens_on=listens_on, port=port)


def stop(canary: Canary) -> bool | None:
    """Say whether it was still alive, or None if that cannot be seen from here."""
    process = canary["process"]
    was_alive = processes.is_alive(process)
    if was_alive:
        processes.end(partial(_if_alive, process), grace=0, timeout=_TIMEOUT)
    return was_alive


def _if_alive(process: Process) -> list[int]:
    return [process["pid"]] if processes.is_alive(process) else []


def troubles_reaching(canaries: dict[str, Canary]) -> dict[str, str]:
    """By host, why its canary could not be reached."""
    with ThreadPoolExecutor(64) as pool:
        return {host: trouble for host, trouble in zip(canaries, pool.map(_call, canaries.values())) if trouble}


def _call(canary: Canary) -> str | None:
    word = canary["word"].encode()
    address, listens_on, port = known(canary["address"]), known(canary["listens_on"]), known(canary["port"])
    try:
        with network.connect(address, listens_on, port, _TIMEOUT) as connection:
            heard = connection.makefile("rb").read(len(word))
    except (OSError, UnicodeError) as error:
        return getattr(error, "strerror", None) or str(error)
    return None if heard == word else "something else answers there"
