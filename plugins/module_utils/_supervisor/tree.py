"""The tree of processes beneath this one."""

from __future__ import annotations

import ctypes
import os
import resource
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._machine import processes
from . import handling

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_M_ARENA_MAX = -8
_RECENT_PIDS = 1 << 16
_libc = ctypes.CDLL(None)


def adopt_orphans(is_on: bool = True) -> None:
    """Make children that daemonise fall to this process and not to init, so that none leaves the tree."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, int(is_on), 0, 0, 0)


def signal_when_parent_dies(number: int) -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, int(number), 0, 0, 0)


def share_one_heap() -> None:
    """glibc would reserve 64 MiB for each thread, and a NodeManager limits virtual memory too."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def members() -> list[int]:
    me = os.getpid()
    found = processes.descendants([me])
    if not processes.are_some_hidden() or os.path.exists(f"/proc/{me}/task/{me}/children") or is_empty():
        return found
    hidden = _hidden_children.search(is_one_missing=not found)
    return list({*found, *hidden, *processes.descendants(hidden)})


class _HiddenChildren:
    """Where /proc neither shows nor lists them, wait() still tells of each pid whether it is a child's."""

    def __init__(self) -> None:
        self._known: list[int] = []

    def search(self, is_one_missing: bool) -> list[int]:
        # Pids are given out in order. Trying all of them takes seconds, and is needed only for an old one.
        latest = int(Path("/proc/loadavg").read_text().split()[-1])
        self._known = self._among({*self._known, *range(max(os.getpid(), latest - _RECENT_PIDS), latest + 1)})
        if is_one_missing and not self._known and not _has_child_to_reap():
            self._known = self._among(range(1, int(Path("/proc/sys/kernel/pid_max").read_text())))
        return self._known

    @staticmethod
    def _among(pids: Iterable[int]) -> list[int]:
        return [pid for pid in pids if processes.has_exited(pid) is False and not processes.stat(pid)]


_hidden_children = _HiddenChildren()


def _has_child_to_reap() -> bool:
    return os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def pipe_readers(pids: list[int]) -> set[int]:
    """Those whose stdin is a pipe of the job's, and their descendants."""
    inherited = _pipe_on_stdin(os.getpid())
    readers = {pid for pid in pids if _pipe_on_stdin(pid) not in (None, inherited)}
    return readers.union(processes.descendants(readers)) if readers else readers


def _pipe_on_stdin(pid: int) -> int | None:
    try:
        file = os.stat(f"/proc/{pid}/fd/0")
    except OSError:
        return None
    return file.st_ino if stat.S_ISFIFO(file.st_mode) else None


def in_groups(pids: list[int], tops: Iterable[int]) -> list[int]:
    groups = [processes.stat(top)[2:3] or [b"%d" % top] for top in tops]
    return [pid for pid in pids if processes.stat(pid)[2:3] in groups]


def reap() -> Iterator[tuple[int, int, resource.struct_rusage]]:
    """Yield the pid, exit code and usage of each child that has ended, with a signal as 128 plus its number."""
    while True:
        try:
            pid, status, used = os.wait4(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if not pid:
            return
        yield pid, 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status), used


def is_empty() -> bool:
    try:
        _has_child_to_reap()
    except ChildProcessError:
        return True
    return False


def handlers(number: int, pids: Iterable[int]) -> list[int]:
    """Those who handle a signal, and so nobody whom it would kill."""
    return [pid for pid in pids if handling.handles(pid, number)]
