"""Which of the host's files a container sees."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ..._backends.registry import BACKENDS
from ..._job.errors import InvalidJob
from ..._store import files
from ..._store.job_dir import NOTES
from ..._store.sharing import pool_in
from ..._store.store import Run, Store, target_path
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


def own_folders(run: Run) -> list[Path]:
    """What is jobyard's in jobyard_home and jobyard_data. Either may also hold the user's files."""
    store, data_root = run.job.store.path, Path(run.intent["data_root"])
    own = [*(store / part for part in Store.PARTS), pool_in(data_root)]
    for folder in own:  # One that came later would have no cover.
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
    targets = {*files.names_in(store / "jobs"), Path(run.intent["dir"]).parts[0]}
    for root in {data_root, store / "data"}:
        own += [pool_in(root), *(root / name for name in targets)]
        with contextlib.suppress(OSError):  # A root that several users have may not be listed.
            own += [root / name for name in set(files.names_in(root)) - targets if _is_of_another_store(root / name)]
    return sorted(filter(os.path.isdir, set(own)))


def _is_of_another_store(folder: Path) -> bool:
    """The name comes first, since the user's folders may be huge."""
    return folder.name.partition("-")[0] in BACKENDS and any(folder.glob(f"*/*/{NOTES}"))


def view(mounts: list[Mount], hidden: list[Path], scratch: Path) -> list[Mount]:
    """Add an empty home and /tmp from `scratch`, and cover the `hidden` folders with empty, read-only ones.

    Of two mounts with one target, the later counts. Outer ones come first in the result.
    """
    by_target = {mount.target: mount for mount in mounts}
    mounts = list(by_target.values())

    def add_empty(target: Path, is_read_only: bool) -> None:
        by_target.setdefault(str(target), Mount(str(scratch / str(len(by_target))), str(target), is_read_only))

    for folder in (Path("/tmp"), Path("/var/tmp"), Path.home()):
        outer = _mount_around(folder, mounts)
        is_mounted = outer and os.path.isdir(Path(outer.source, folder.relative_to(outer.target)))
        if folder != Path("/") and not is_mounted:
            add_empty(folder, is_read_only=False)
    for folder in hidden:
        real = Path(os.path.realpath(folder))
        for outer, cover in _places_of(real, mounts):
            add_empty(cover, is_read_only=True)
            for inner in mounts:  # A link on the way to its target leads into the cover.
                source = Path(os.path.realpath(inner.source))
                if real in source.parents and inner.source == inner.target != str(source):
                    target = str(cover / source.relative_to(real))
                    by_target.setdefault(target, Mount(str(source), target, inner.is_read_only or outer.is_read_only))
        # The way down to JOB_DIR may lie in the empty home, where a write would be lost.
        if not _mount_around(folder, mounts) and any(folder in Path(mount.target).parents for mount in mounts):
            add_empty(folder, is_read_only=True)
    ordered = sorted(by_target.values(), key=lambda mount: len(Path(mount.target).parts))
    for mount in ordered:
        if Path(mount.source).parent == scratch:
            Path(mount.source).mkdir()
        _make_mount_point(mount, ordered, scratch)
    return ordered


def _mount_around(path: Path, mounts: list[Mount]) -> Mount | None:
    """The innermost."""
    outer = [mount for mount in mounts if Path(mount.target) in path.parents]
    return max(outer, key=lambda mount: len(mount.target), default=None)


def _places_of(real: Path, mounts: list[Mount]) -> Iterator[tuple[Mount, Path]]:
    """Each mount that would show the host's folder, and where."""
    for mount in mounts:
        source = Path(os.path.realpath(mount.source))
        if source in real.parents:
            place = Path(mount.target, real.relative_to(source))
            if _mount_around(place, mounts) == mount:
                yield mount, place


def _make_mount_point(mount: Mount, ordered: list[Mount], scratch: Path) -> None:
    """Apptainer makes none inside another mount."""
    target = Path(mount.target)
    outer = _mount_around(target, ordered)
    if outer and Path(outer.source).parent == scratch:
        point = Path(outer.source, target.relative_to(outer.target))
        point.parent.mkdir(parents=True, exist_ok=True)
        if os.path.isdir(mount.source):
            point.mkdir(exist_ok=True)
        else:
            point.touch()
