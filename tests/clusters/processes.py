"""Find processes by proof of where they came from, never by name."""

from __future__ import annotations

import contextlib
import os
import signal
from pathlib import Path


def parents() -> dict[int, int]:
    """The parent of each live process."""
    found = {}
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            state, parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                found[int(pid)] = int(parent)
    return found


def marked_and_descendants(marker: str) -> set[int]:
    """The processes that have NAME=VALUE in their environment, and all below them."""
    parent_of = parents()
    found = set()
    for pid in parent_of:
        with contextlib.suppress(OSError):
            if os.fsencode(marker) in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                found.add(pid)
    while children := {pid for pid, parent in parent_of.items() if parent in found} - found:
        found |= children
    return found


def kill_from_below(pids: set[int]) -> bool:
    """Kill these trees, and say whether there was anything to kill. Repeat until there is not."""
    # A root outlives its tree, so that a child forked meanwhile is still found below it.
    below = {pid for pid, parent in parents().items() if pid in pids and parent in pids}
    for pid in below or pids:
        send(pid, signal.SIGKILL)
    return bool(pids)


def send(pid: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
