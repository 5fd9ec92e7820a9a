"""Which processes are the job's. It is asked many times a second, so each process is looked at only when it is new."""

from __future__ import annotations

import os
import time

from .._machine import processes
from . import tree

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
# A scheduler's daemon forks a while before the program, with the job's variables, takes the child's place.
_STARTING_SECONDS = 5


class ProcessTracker:
    def __init__(self, marks: set[bytes]) -> None:
        """A process outside this one's tree counts too if it has all of `marks`, and there are any, as variables."""
        self.helpers: set[int] = set()  # Children that are the supervisor's own.
        self._marks = marks
        self.me = os.getpid()
        self._roots: dict[int, int] = {}
        # Looking at every process of a large machine would hold up the start, and without a child none can be ours.
        self._strangers = set(processes.pids()) if not marks and tree.is_empty() else set()

    def take(self) -> dict[int, int]:
        """Give each of the job's processes with the root of its tree, which is mostly this process."""
        present = set(processes.pids())
        self._strangers = (self._strangers | self.helpers | {self.me}) & present
        roots = {pid: root for pid, root in self._roots.items() if pid in present and pid not in self._strangers}
        for pid in sorted(present - self._strangers - roots.keys()):
            fields = processes.stat(pid)
            if not fields:
                continue
            parent = int(fields[1])
            if parent == self.me or parent in roots:
                roots[pid] = roots.get(parent, self.me)
            elif self._marks and self._marks.issubset(processes.read_proc(pid, "environ").split(b"\0")):
                roots[pid] = pid
            # If its parent has just gone, it is about to get another, and is looked at again.
            elif (not parent or parent in self._strangers) and not (self._marks and _is_starting(fields)):
                self._strangers.add(pid)
        self._roots = roots
        return roots


def _is_starting(fields: list[bytes]) -> bool:
    return time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / TICKS_PER_SECOND < _STARTING_SECONDS
