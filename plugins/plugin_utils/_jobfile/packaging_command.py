"""A command that packages a job on the controller. If the call is given up, it ends with all that it has started."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
from collections.abc import Callable, Iterator

from ...module_utils._job.typed import known
from ...module_utils._machine import processes
from .loading import LoadedJob

_GRACE = 2
_TICK = 0.1


def run(
    job: LoadedJob, check: Callable[[], None], show: Callable[[str], None], argv: list[str], variables: dict[str, str]
) -> int:
    """`check` raises if nobody waits any more. `show` gets each line of the output."""
    with subprocess.Popen(
        argv,
        cwd=job["folder"],
        env={**processes.heritable_environment(), "JOB_NAME": job["spec"]["name"], **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as command:
        try:
            for line in _lines(known(command.stdout).fileno(), check):
                show(line.decode(errors="replace"))
            while True:
                check()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return command.wait(_TICK)
        except BaseException:
            _end_session(command.pid)
            raise


def _lines(descriptor: int, check: Callable[[], None]) -> Iterator[bytes]:
    poll, rest = select.poll(), b""
    poll.register(descriptor, select.POLLIN)
    while True:
        check()
        if poll.poll(_TICK * 1000):
            piece = os.read(descriptor, 1 << 16)
            if not piece:
                break
            *lines, rest = (rest + piece).split(b"\n")
            yield from lines
    if rest:
        yield rest


def _end_session(leader: int) -> None:
    if not os.path.isdir("/proc/self"):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(leader, signal.SIGKILL)
        return
    known = {leader}

    def find() -> list[int]:
        # The session has those whose parent has ended, and the tree those that have left the session.
        known.update(processes.in_session(leader))
        known.update(processes.descendants(known))
        return [pid for pid in known if processes.stat(pid)]

    processes.end(find, _GRACE, 1)
