"""Measuring and deleting what lies under a path. No link is followed, and others may delete at the same moment."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Container, Iterable, Iterator
from pathlib import Path


def size_of(paths: Iterable[Path], without: Container[tuple[int, int]] = ()) -> int:
    """In bytes, as `du` counts them. `without` holds inodes that are counted elsewhere."""
    sizes = {inode_of(status): bytes_of(status) for status in statuses_under(paths)}
    return sum(size for inode, size in sizes.items() if inode not in without)


def inode_of(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def bytes_of(status: os.stat_result) -> int:
    return 512 * status.st_blocks


def statuses_under(paths: Iterable[Path]) -> Iterator[os.stat_result]:
    return (status for path in paths for status in _statuses(path))


def has_changed_since(path: Path, moment: float) -> bool:
    return any(status.st_mtime >= moment for status in _statuses(path))


def _statuses(path: Path) -> Iterator[os.stat_result]:
    walk = () if path.is_symlink() else os.walk(path)
    with contextlib.suppress(OSError):
        yield path.lstat()
    for parent, folders, names in walk:
        for name in (*folders, *names):
            with contextlib.suppress(OSError):
                yield os.lstat(os.path.join(parent, name))


def delete(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    import shutil  # Most supervisors delete no folder, and every node would pay for the import.

    # Hosts that share a file system do this at the same moment, so judge by what is left.
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        with contextlib.suppress(OSError):  # Some tools leave read-only folders.
            path.chmod(0o700)
        for parent, children, _ in os.walk(path):
            for child in (Path(parent, name) for name in children):
                if not child.is_symlink():
                    with contextlib.suppress(OSError):
                        child.chmod(0o700)
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(path)
