"""Whether the kernel has killed a process of this job for want of memory.

The nearest memory cgroup counts such kills, but on a plain host it may hold other programs too. So a kill is the job's
only if a process of the job died with it.
"""

from __future__ import annotations

import contextlib
import re
import signal
import time
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from .._machine import processes
from .loop import Loop

# For cgroups v1 and v2: the line of /proc/self/cgroup, where the hierarchy is mounted, and the file with the count.
_HIERARCHIES = (
    (r"\d+:(?:\w+,)*memory(?:,\w+)*", "/sys/fs/cgroup/memory", "memory.oom_control"),
    (r"0:", "/sys/fs/cgroup", "memory.events"),
)
_INTERVAL = 0.25
_SAME_MOMENT = 1.0
_PF_EXITING = 0x4


class OomWatch:
    def __init__(self, loop: Loop, largest_process: Callable[[], int | None]) -> None:
        self._largest_process = largest_process
        self._counter = _counter()
        self._kills = _kills_in(self._counter) if self._counter else None
        self.reset()
        if self._counter:
            loop.every(_INTERVAL, self._look)

    def reset(self) -> None:
        """Forget the kills so far."""
        self._largest: int | None = None
        self._killed_at = float("-inf")
        self._took_largest = False

    def explains_kill(self) -> bool:
        """Ask when a rank has just ended of SIGKILL, or with the exit code for that."""
        self._look()
        return self._took_largest or time.monotonic() - self._killed_at < _SAME_MOMENT

    def _look(self) -> None:
        kills = _kills_in(self._counter) if self._counter else None
        if kills is not None and kills != self._kills:
            self._kills, self._killed_at = kills, time.monotonic()
        if time.monotonic() - self._killed_at < _SAME_MOMENT:
            # The kernel picks the largest. That may take long to exit, and its parent longer still.
            self._took_largest |= self._largest is not None and _is_dying(self._largest)
        else:
            self._largest = self._largest_process()


def _counter() -> Path | None:
    with contextlib.suppress(OSError):
        cgroups = Path("/proc/self/cgroup").read_text(errors="replace")
        for line, mount, name in _HIERARCHIES:
            for own in map(PurePosixPath, re.findall(rf"^{line}:/(.*)", cgroups, re.MULTILINE)):
                for path in (Path(mount, folder, name) for folder in (own, *own.parents)):
                    if _kills_in(path) is not None:
                        return path
    return None


def _kills_in(counter: Path) -> int | None:
    try:
        count = re.search(rb"^oom_kill (\d+)", counter.read_bytes(), re.MULTILINE)
    except OSError:
        return None
    return int(count[1]) if count else None


def _is_dying(pid: int) -> bool:
    fields = processes.stat(pid)
    return not fields or bool(int(fields[6]) & _PF_EXITING or int(fields[28]) >> (signal.SIGKILL - 1) & 1)
