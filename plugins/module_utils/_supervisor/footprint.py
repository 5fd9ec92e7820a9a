"""The memory that a set of processes holds, with each shared page counted once.

The kernel's PSS says that, but it walks every page, and processes fork and exit between two readings. So PSS is read
seldom, and carried forward by the change in anonymous memory, which is a counter. New anonymous pages are private, and
whoever lets go of pages loses them in full, so between two readings the sum errs low.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from .._machine import processes

_PAGE = os.sysconf("SC_PAGE_SIZE")
_PF_FORKNOEXEC = 0x40
_MAPS = "smaps_rollup" if os.path.exists("/proc/self/smaps_rollup") else "smaps"  # The first came with Linux 4.14.


class _Holding(NamedTuple):
    share: int
    anonymous: int


class Footprint:
    def __init__(self) -> None:
        self._holdings: dict[int, _Holding] = {}

    def read_shares(self, pids: Iterable[int]) -> None:
        """New processes are passed over: a child of vfork would show all of its parent's memory once more."""
        for pid in self._holdings.keys() & pids:
            maps = processes.read_proc(pid, _MAPS, limit=-1)
            if maps:
                self._holdings[pid] = _Holding(_total(maps, b"Pss"), _total(maps, b"Anonymous"))

    def carry_forward(self, pids: Iterable[int]) -> int:
        """Return the bytes that they hold now."""
        holdings = {}
        for pid in pids:
            before = self._holdings.get(pid) or (_Holding(0, 0) if _has_own_pages(pid) else None)
            pages = processes.read_proc(pid, "statm").split()
            if pages and pages[0] != b"0":
                anonymous = (int(pages[1]) - int(pages[2])) * _PAGE
                holdings[pid] = _Holding(
                    max(0, before.share + anonymous - before.anonymous) if before else 0, anonymous
                )
        self._holdings = holdings
        return sum(holding.share for holding in holdings.values())

    def largest(self) -> int | None:
        return max(self._holdings, key=lambda pid: self._holdings[pid].anonymous, default=None)


def _has_own_pages(pid: int) -> bool:
    """Until it runs a program of its own, a child may share all that it has."""
    fields = processes.stat(pid)
    return bool(fields) and not int(fields[6]) & _PF_FORKNOEXEC


def _total(maps: bytes, name: bytes) -> int:
    return sum(map(int, re.findall(rb"\n%s: +(\d+)" % name, maps))) << 10
