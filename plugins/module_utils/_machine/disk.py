"""Measuring and deleting what lies under a path. No link is followed, and others may delete at the same moment."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path


def size_of(paths: Iterable[Path]) -> int:
    """In bytes, as `du` counts them."""
    blocks = {(each.st_dev, each.st_ino): each.st_blocks for path in paths for each in _statuses(path)}
    return 512 * sum(blocks.values())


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
