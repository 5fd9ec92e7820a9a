"""The tree of processes beneath this one."""

from __future__ import annotations

import ctypes
import os
import re
import signal
from collections.abc import Iterator

from .._job import processes

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


def adopt_orphans() -> None:
    """Make children that daemonise fall to this process and not to init, so that none leaves the tree."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def signal_when_parent_dies(number: int) -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, int(number), 0, 0, 0)


def members() -> list[int]:
    return processes.descendants([os.getpid()])


def reap() -> Iterator[tuple[int, int]]:
    """Yield the pid and exit code of each child that has ended, with a signal as 128 plus its number."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if not pid:
            return
        yield pid, 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def is_empty() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return True
    return False


def warn(name: str) -> None:
    """Send a signal to those who handle it, however deep, and to nobody whom it would kill."""
    number = signal.Signals["SIG" + name]
    processes.send([pid for pid in members() if _handles(pid, number)], number)


def _handles(pid: int, number: signal.Signals) -> bool:
    caught = re.search(rb"^SigCgt:\s*(\w+)", processes.read_proc(pid, "status"), re.MULTILINE)
    mask = int(caught[1], 16) if caught else 0
    if not mask >> (number - 1) & 1:
        return False
    # A bash with an EXIT trap catches every fatal signal, only to die of it. Then its script alone tells.
    if mask >> (signal.SIGVTALRM - 1) & 1 and os.path.basename(os.path.realpath(f"/proc/{pid}/exe")) == "bash":
        script = processes.read_proc(pid, "cmdline")
        if os.path.isfile(f"/proc/{pid}/fd/255"):
            script += processes.read_proc(pid, "fd/255")
        return bool(re.search(rb"\btrap\b(?s:.*?)[\s'\"](?:SIG)?%s\b" % number.name[3:].encode(), script))
    return True


def oom_kills() -> int:
    """How many processes the kernel has killed for want of memory, on the whole machine."""
    with open("/proc/vmstat", "rb") as file:
        count = re.search(rb"^oom_kill (\d+)", file.read(), re.MULTILINE)
    return int(count[1]) if count else 0
