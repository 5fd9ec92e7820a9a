"""The kernel's count of the processes that it has killed for passing a job's memory limit."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

# For cgroups v2 and v1: the line of /proc/self/cgroup, and the file that has the count.
_HIERARCHIES = (
    (r"0:", "/sys/fs/cgroup{}/memory.events"),
    (r"\d+:(?:\w+,)*memory(?:,\w+)*", "/sys/fs/cgroup/memory{}/memory.oom_control"),
)


def oom_kills_in_step() -> int:
    return _oom_kills(r"/.*/step_\w+")


def oom_kills_in_job() -> int:
    """On this node."""
    return _oom_kills(r"/.*(?=/step_)")


def _oom_kills(folder: str) -> int:
    """0 where Slurm has made no cgroup."""
    for line, file in _HIERARCHIES:
        with contextlib.suppress(OSError):
            own = re.search(rf"^{line}:({folder})", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
            count = own and re.search(r"^oom_kill (\d+)", Path(file.format(own[1])).read_text(), re.MULTILINE)
            if count:
                return int(count[1])
    return 0
