"""Keeping a submit and a removal of one job apart, without a lock.

Each first shows itself, by an intent or a marker, and then looks for the other. So at least one sees the other, and
gives way.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from .._job.types import Process
from .._machine import processes
from . import disk_reserve, files
from .store import StoredJob

# How long a removal by another machine, whose processes cannot be seen, counts as still under way.
_TIMEOUT = 540


@contextlib.contextmanager
def announced(job: StoredJob) -> Iterator[None]:
    marker = job.path / f".remover-{os.urandom(4).hex()}.json"
    disk_reserve.mark(marker, processes.identity(os.getpid()))
    try:
        yield
    finally:
        for each in _markers(job):
            if each == marker or not _is_live(each):
                each.unlink(missing_ok=True)


def is_under_way(job: StoredJob) -> bool:
    return any(map(_is_live, _markers(job)))


def _markers(job: StoredJob) -> list[Path]:
    return [job.path / name for name in files.names_in(job.path) if name.startswith(".remover-")]


def _is_live(marker: Path) -> bool:
    try:
        process = files.read(marker, Process)
        alive = processes.is_alive(process) if process else False
    except files.UnreadableRecord:  # As on a full disk.
        alive = None
    try:
        return time.time() - marker.stat().st_mtime < _TIMEOUT if alive is None else alive
    except FileNotFoundError:
        return False
