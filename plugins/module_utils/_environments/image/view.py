"""Which of the host's files a container sees."""

from __future__ import annotations

import os
from pathlib import Path

from ..._job.errors import InvalidJob
from ..._store.store import target_path
from .fields import Mount, mount_in


def given(field: str, typed: list[str], host: str, mend: str = "Make it, or take it out.") -> list[Mount]:
    """Raises InvalidJob if one is missing."""
    mounts = []
    for mount in map(mount_in, typed):
        source, target = (os.path.normpath(target_path(path)) for path in (mount.source, mount.target))
        if not os.path.exists(source):
            raise InvalidJob(f"{field}: {source} does not exist on {host}. {mend}")
        mounts.append(Mount(source, target, mount.is_read_only))
    return mounts


def same(path: Path | str, is_read_only: bool = False) -> Mount:
    return Mount(str(path), str(path), is_read_only)


def view(mounts: list[Mount], hidden: list[Path], scratch: Path) -> list[Mount]:
    """Add an empty home and /tmp from `scratch`, and cover the `hidden` folders wherever a mount would show them.

    Of two mounts with one target, the later counts. Outer ones come first in the result.
    """
    empty = ["/tmp", "/var/tmp", str(Path.home())]
    for mount in mounts:
        source = Path(os.path.realpath(mount.source))
        for folder in (Path(os.path.realpath(each)) for each in hidden):
            if source in folder.parents:
                empty.append(str(Path(mount.target, folder.relative_to(source))))
    by_target = {target: Mount(str(scratch / str(number)), target) for number, target in enumerate(empty)}
    by_target.pop("/", None)
    by_target.update({mount.target: mount for mount in mounts})
    ordered = sorted(by_target.values(), key=lambda mount: len(Path(mount.target).parts))
    for mount in ordered:
        if Path(mount.source).parent == scratch:
            Path(mount.source).mkdir()
        _make_mount_point(mount, ordered, scratch)
    return ordered


def _make_mount_point(mount: Mount, ordered: list[Mount], scratch: Path) -> None:
    """Apptainer makes none inside another mount."""
    target = Path(mount.target)
    outer = [each for each in ordered if Path(each.target) in target.parents]
    if outer and Path(outer[-1].source).parent == scratch:
        point = Path(outer[-1].source, target.relative_to(outer[-1].target))
        point.parent.mkdir(parents=True, exist_ok=True)
        if os.path.isdir(mount.source):
            point.mkdir(exist_ok=True)
        else:
            point.touch()
