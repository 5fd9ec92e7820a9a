"""A workdir, frozen. It is known by a digest of its contents, so an unchanged one is neither packed nor sent."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tarfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NotRequired, TypedDict

from ...module_utils._job import globs
from ...module_utils._job.blocks import BLOCKS, block_in
from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.types import Derived, Shipped
from ...module_utils._programs.shell import command_line
from .._programs.controller import controller_of
from . import packaging_command
from .loading import LoadedJob, named_path, workdir_of
from .workdir import Selection

_FILES_A_BATCH = 16  # A thread's task for each small file would cost more than reading it.
_MOST_LINKS = 200  # Those that the target is asked to check. They are stored with the run.
_MOST_NAMED = 10


class Snapshot(TypedDict):
    digest: str
    root: str
    names: list[str]
    size: int
    linked: NotRequired[dict[str, str]]  # The paths of those files that a link has brought in.
    # What packaging has found out besides: entries for the job, and secrets that travel with it.
    spec: NotRequired[Derived]
    secrets: NotRequired[dict[str, str]]


def run_package_hook(job: LoadedJob, show: Callable[[str], None], check: Callable[[], None] = lambda: None) -> None:
    exit_code = packaging_command.run(job, check, show, command_line.bash(job["spec"]["hooks"]["package"]), {})
    if exit_code:
        raise InvalidJob(f"hooks.package exited with {exit_code}, so nothing was submitted.")


def snapshot_of(
    job: LoadedJob, scratch: Path, show: Callable[[str], None], check: Callable[[], None] = lambda: None
) -> Snapshot | None:
    """Freeze what a job ships, if anything. `scratch` has to last until the snapshot is packed."""
    run = partial(packaging_command.run, job, check)
    packaged = controller_of(job["spec"]).package(job, scratch, _never_shipped(job), show, run)
    if packaged is None:
        return take_snapshot(job, show) if "workdir" in job["spec"] else None
    root, choice, secrets = packaged
    sources = {name: root / name for name in globs.matching(root, ["**"])}
    return {**_frozen(root, sources), "spec": {"_packaged": choice}, "secrets": secrets}


def source_of(job: LoadedJob) -> object:
    """What two jobs have in common if they ship the same files."""
    if "workdir" not in job["spec"]:
        return None
    return workdir_of(job), tuple(job["spec"].get("include", ())), frozenset(_never_shipped(job))


def _never_shipped(job: LoadedJob) -> set[Path]:
    """The job file, and the files that a block with credentials names, which may hold some."""
    named = [(name, key) for name, block in BLOCKS.items() if block.credentials for key in block.files]
    paths = {named_path(job, name, key).resolve() for name, key in named if key in block_in(job["spec"], name)}
    return paths | {Path(job["file"])} if job["file"] else paths


def _frozen(root: Path, sources: dict[str, Path]) -> Snapshot:
    return {
        "digest": _digest(sources) + _privacy(sources),
        "root": str(root),
        "names": sorted(sources),
        "size": sum(path.lstat().st_size for path in sources.values()),
        "linked": {name: str(path) for name, path in sources.items() if path != root / name},
    }


def take_snapshot(job: LoadedJob, show: Callable[[str], None] = lambda _: None) -> Snapshot:
    root = workdir_of(job)
    try:
        selection = Selection(root, job["spec"].get("include", []), _never_shipped(job))
        snapshot = _frozen(root, selection.sources)
        shipped: Shipped = {"links": dict(list(selection.links().items())[:_MOST_LINKS])}
    except OSError as error:
        raise InvalidJob(f"workdir: {error.filename}: {error.strerror}.") from None
    former = selection.former_sources()
    if former is not None:
        with contextlib.suppress(OSError):  # Then the first release could not ship this workdir either.
            shipped["former_digest"] = _digest(former)
    if selection.withheld:
        named = [f"{name} ({what})" for name, what in sorted(selection.withheld.items())]
        more = f" and {len(named) - _MOST_NAMED} more" if named[_MOST_NAMED:] else ""
        show(f"Not shipped: {', '.join(named[:_MOST_NAMED])}{more}. To ship one, name it in include.")
    return {**snapshot, "spec": {"_shipped": shipped}}


def pack(snapshot: Snapshot, archive_path: Path) -> None:
    root, linked = Path(snapshot["root"]), snapshot.get("linked", {})
    sources = {name: root / linked.get(name, name) for name in snapshot["names"]}
    changed = f"workdir: {root} changed while it was being packed. List files that change in .gitignore."
    try:
        _write_archive(sources, archive_path)
        digest = _digest(sources) + _privacy(sources)
    except FileNotFoundError:
        raise InvalidJob(changed) from None
    except OSError as error:
        raise InvalidJob(f"workdir: {root} cannot be packed: {error}.") from None
    if digest != snapshot["digest"]:
        raise InvalidJob(changed)


def _write_archive(sources: dict[str, Path], archive_path: Path) -> None:
    with tarfile.open(archive_path, "w:gz", compresslevel=1) as archive:
        for name, path in sources.items():
            member = tarfile.TarInfo(name)
            if path.is_symlink():
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
                archive.addfile(member)
            else:
                member.size, member.mode = path.stat().st_size, _mode(path) & (0o700 if _is_private(path) else 0o777)
                with path.open("rb") as content:
                    archive.addfile(member, content)


def _mode(path: Path) -> int:
    """As in git, only the executable bit counts, so that a clone under another umask is the same job."""
    return 0o777 if path.stat().st_mode & 0o100 else 0o666


def _is_private(path: Path) -> bool:
    """What only a group may read is private too, since the target has other groups."""
    return not path.is_symlink() and not path.stat().st_mode & 0o004


def _privacy(sources: dict[str, Path]) -> str:
    """The end of a snapshot's digest. It tells archives apart, and stays out of the fingerprint."""
    private = sorted(name for name, path in sources.items() if _is_private(path))
    return "-" + hashlib.sha256(os.fsencode("\0".join(private))).hexdigest()[:16] if private else ""


def _digest(sources: dict[str, Path]) -> str:
    whole, names = hashlib.sha256(), sorted(sources)
    batches = [names[first : first + _FILES_A_BATCH] for first in range(0, len(names), _FILES_A_BATCH)]
    with ThreadPoolExecutor(4) as pool:
        for lines in pool.map(lambda batch: [f"{name}\0{_content(sources[name])}\0" for name in batch], batches):
            whole.update(os.fsencode("".join(lines)))
    return whole.hexdigest()[:32]


def _content(path: Path) -> str:
    if path.is_symlink():
        return f"link {os.readlink(path)}"
    with path.open("rb", buffering=0) as file:
        return f"{_mode(path):o} {hashlib.file_digest(file, 'sha256').hexdigest()}"
