"""A JOB_DIR under jobyard_data, where containers run under another account than the user's.

Without root, two accounts can share a folder only by opening it to all. The folders above it cannot be listed, so it
is found only by its name.
"""

from __future__ import annotations

import contextlib
import os
import shlex
import stat
from pathlib import Path

from ..._job.types import Intent
from ..base import Refused

_OTHERS_MAY_PASS = 0o011


def check_way(data_root: Path) -> None:
    """The folders that the user has made are not ours to open."""
    for folder in reversed([data_root, *data_root.parents]):
        if folder.is_dir() and not folder.stat().st_mode & _OTHERS_MAY_PASS:
            raise Refused(
                f"jobyard_data: YARN runs containers under another account, which cannot pass through {folder}. "
                f"Choose another folder, or run `chmod o+x {shlex.quote(str(folder))}` on the target."
            )


def open_way(intent: Intent) -> None:
    root = Path(intent["data_root"])
    for folder in Path(intent["job_dir"]).parents:
        if root in folder.parents:
            with contextlib.suppress(OSError):
                folder.chmod(stat.S_IMODE(folder.stat().st_mode) & ~0o066 | _OTHERS_MAY_PASS)


def open_own_files(folder: Path) -> None:
    """Many programs make private files whatever the umask, which the other account could not read or delete."""
    for _, _, names, parent in os.fwalk(folder):
        _open(os.dup(parent))
        for name in names:
            with contextlib.suppress(OSError):  # A link is not followed, since the other account may have made it.
                _open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent))


def _open(descriptor: int) -> None:
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        status = os.fstat(descriptor)
        mode = stat.S_IMODE(status.st_mode)
        granted = (mode >> 6 & 0o7) * 0o011  # What the owner may do.
        is_only_here = stat.S_ISDIR(status.st_mode) or status.st_nlink == 1
        if status.st_uid == os.getuid() and is_only_here and granted & ~mode:
            os.fchmod(descriptor, mode | granted)
    os.close(descriptor)
