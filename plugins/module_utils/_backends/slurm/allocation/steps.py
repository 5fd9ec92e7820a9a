"""The steps that jobyard starts beside the user's, and what runs in the two small ones."""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any

from ...._job.typed import known
from ...._machine import processes
from ...._store.store import Run
from ...._supervisor import sentinel, tree
from ...._supervisor.scheduler import Handlers
from ...._supervisor.signals import PASSED_ON
from ..options import Options

# srun would read these as options, which are meant for the user's tasks.
_TASK_OPTIONS = re.compile(
    r"SRUN_|SLURM_((TRES|CPUS|GPUS|MEM|NTASKS|THREADS)_PER_|GPUS$|GRES|DIST|(CPU|MEM|GPU|TRES)_BIND|HINT|HOSTFILE"
    r"|LABELIO|STD(IN|OUT|ERR)MODE|UNBUFFEREDIO|EXACT|EXCLUSIVE|OVERLAP|WHOLE|NO_KILL|TASK_(PRO|EPI)LOG|BCAST)"
)
SMALL = ["--cpus-per-task=1", "--gres=none"]
_TIMEOUT = 5


def task_options(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if _TASK_OPTIONS.match(name)}


def srun(nodes: int) -> list[str]:
    """For one task on each node, in a step that takes nothing away from the user's."""
    placement = [f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1", "--overlap", "--mem=0"]
    manner = ["--quiet", "--mpi=none", "--cpu-bind=none", "--kill-on-bad-exit=0", "--export=ALL", "--job-name=jobyard"]
    return ["srun", *placement, *manner]


def asking_for_all_gpus(options: Options) -> dict[str, str]:
    """A step inherits a number of GPUs for each task or for all, which does not fit its one task on each node.

    Asked for one on each socket instead, Slurm gives it all that the job has on each node, however many that is.
    """
    others = [each for each in str(options.get("gres", "gpu")).split(",") if not each.startswith("gpu")]
    return {"SLURM_GPUS_PER_SOCKET": "1", **({"SLURM_GRES": ",".join(others)} if others else {})}


def start(
    run: Run,
    nodes: int,
    options: list[str],
    arguments: list[str],
    variables: dict[str, str] | None = None,
    **pipes: Any,
) -> subprocess.Popen[bytes]:
    """Run the runtime once on each node."""
    argv = [*srun(nodes), *options, run.intent["python"], "-IS", run.intent["runtime"], *arguments]
    left_out = {*task_options(os.environ), sentinel.MARKER}
    environment = {name: value for name, value in os.environ.items() if name not in left_out}
    # In the batch script's process group, it would pass on a signal that the step gets anyway.
    return subprocess.Popen(argv, env={**environment, **(variables or {})}, start_new_session=True, **pipes)


def has_had_more_than(steps: int) -> bool:
    """Whether the job has started more steps than these. Without accounting, only the number of the next one tells."""
    argv = ["srun", "--nodes=1", "--ntasks=1", "--overlap", "--mem=0", *SMALL, "printenv", "SLURM_STEP_ID"]
    environment = {name: value for name, value in os.environ.items() if not _TASK_OPTIONS.match(name)}
    with contextlib.suppress(subprocess.TimeoutExpired):
        shown = subprocess.run(argv, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT)
        return shown.stdout.strip() != b"%d" % steps
    return True


def start_listener(run: Run) -> subprocess.Popen[bytes]:
    """A step that stands in for ranks in the batch step, which Slurm leaves out of --signal and GraceTime."""
    step = start(run, 1, SMALL, ["slurm-listen"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    _read_lines(step, 1)
    return step


def report_signals() -> None:
    """Print each signal's number, until TERM or the end of stdin."""
    signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)

    def await_dismissal() -> None:
        sys.stdin.buffer.read()
        os._exit(0)

    threading.Thread(target=await_dismissal, daemon=True).start()
    print("ready", flush=True)
    number = 0
    while number != signal.SIGTERM:
        number = signal.sigwait(PASSED_ON)
        print(int(number), flush=True)


def handlers_here(number: int, job_id: str) -> Handlers:
    """Among the processes of the user's steps on this node. srun itself would kill those that have no handler."""
    argv = ["scontrol", "listpids", job_id, os.environ["SLURMD_NODENAME"]]
    shown = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
    # The batch step and the extern step have a name, or in older releases a ten-digit number.
    rows = re.findall(r"^([0-9]+) +[0-9]+ +([0-9]{1,9}) ", shown, re.MULTILINE)
    not_the_users = {os.environ.get("SLURM_STEP_ID"), *(step for pid, step in rows if processes.is_guest(int(pid)))}
    pids = tree.handlers(number, [int(pid) for pid, step in rows if step not in not_the_users])
    return Handlers(len(pids), lambda: processes.send(pids, number))


def handlers_everywhere(run: Run, number: int) -> Handlers:
    """Each component of a heterogeneous job is a job of its own, with its own nodes."""
    groups = range(int(os.environ.get("SLURM_HET_SIZE", "0")))
    components = {f"_HET_GROUP_{group}": [f"--het-group={group}"] for group in groups} or {"": []}
    found = [_handlers_of_component(run, number, suffix, options) for suffix, options in components.items()]

    def send() -> None:
        for handlers in found:
            handlers.send()

    return Handlers(sum(handlers.number_found for handlers in found), send)


def _handlers_of_component(run: Run, number: int, suffix: str, options: list[str]) -> Handlers:
    """A step takes a while to start, so it finds the handlers now, and signals them when it is told to."""
    job_id, nodes = os.environ[f"SLURM_JOB_ID{suffix}"], int(os.environ[f"SLURM_JOB_NUM_NODES{suffix}"])
    arguments = ["slurm-warn", str(number), job_id]
    step = start(run, nodes, [*SMALL, *options], arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    counts = [int(line) for line in _read_lines(step, nodes) if line.isdigit()]

    def send() -> None:
        orders = known(step.stdin)
        with contextlib.suppress(BrokenPipeError):
            orders.write(b"warn\n")
            orders.close()

    # A site may allow no further step.
    return Handlers(sum(counts), send) if step.poll() is None else handlers_here(number, job_id)


def warn_on_order(number: str, job_id: str) -> None:
    handlers = handlers_here(int(number), job_id)
    print(handlers.number_found, flush=True)
    if sys.stdin.buffer.readline():
        handlers.send()


def _read_lines(step: subprocess.Popen[bytes], count: int) -> list[bytes]:
    """Fewer, if the step ends or takes too long."""
    pipe, deadline, output = known(step.stdout), time.monotonic() + _TIMEOUT, b""
    while output.count(b"\n") < count and select.select([pipe], [], [], max(0, deadline - time.monotonic()))[0]:
        more = os.read(pipe.fileno(), 1 << 16)
        if not more:
            break
        output += more
    return output.split()
