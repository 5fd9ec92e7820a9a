"""A full disk. A job fills it, often with its own log, and must still be able to end, and to say how."""

from __future__ import annotations

import contextlib
import errno
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from .._job.typed import Declared
from . import files

_RESERVE_BYTES = 1 << 18
_RESERVE_FILES = 4  # A limit on the number of files fills a disk as well.
_SPARES = "spare"
_SPARE_FILES = 20
_SPARES_AT_ONCE = 5
_Result = TypeVar("_Result")


def is_out_of_space(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def is_full(path: Path) -> bool:
    """A quota does not show here."""
    try:
        space = os.statvfs(path)
    except OSError:
        return False
    return bool((space.f_blocks and not space.f_bavail) or (space.f_files and not space.f_favail))


@contextlib.contextmanager
def reserve(folder: Path, file_count: int = _RESERVE_FILES) -> Iterator[bool]:
    """Reserve space for what is written afterwards, and say whether there was any.

    The files have no names, so they go with the process.
    """
    with contextlib.ExitStack() as stack:
        has_space = True
        try:
            for _ in range(file_count):
                with files.draft_beside(folder / "reserve") as draft:
                    file = stack.enter_context(draft.open("xb"))
            os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)
        except OSError as error:
            has_space = not is_out_of_space(error)
        yield has_space


def keep_spare_files(store: Path) -> None:
    """They are what `cancel` and `remove` work with when no further file can be made."""
    folder = store / _SPARES
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        for name in set(map(str, range(_SPARE_FILES))).difference(os.listdir(folder)):
            (folder / name).touch(0o600)


def when_space_allows(write: Callable[[], _Result], gives_up: Callable[[], bool]) -> _Result:
    """Wait for free space, since what is to be written is known nowhere else."""
    while True:
        try:
            return write()
        except OSError as error:
            if not is_out_of_space(error) or gives_up():
                raise
        time.sleep(0.5)


def mark(path: Path, content: Declared) -> None:
    """Publish a file that means something by being there. If it must, it stays empty, which takes no block."""
    try:
        files.publish(path, content)
    except OSError as error:
        if not is_out_of_space(error):
            raise
        _mark_empty(path)


def _mark_empty(path: Path) -> None:
    try:
        path.touch(0o600)
    except OSError as error:
        if not is_out_of_space(error) or not _take_spares(path):
            raise


def _take_spares(path: Path) -> bool:
    """One is renamed, since a job would take a freed file at once. A few more are freed for what follows the mark."""
    store = next((parent for parent in path.parents if (parent / files.IGNORE_MARKER).exists()), path.parent)
    for name in files.names_in(store / _SPARES)[:_SPARES_AT_ONCE]:
        with contextlib.suppress(FileNotFoundError):  # Another has taken it.
            if path.exists():
                (store / _SPARES / name).unlink()
            else:
                (store / _SPARES / name).rename(path)
                path.touch()  # A mark's age counts.
    return path.exists()
