"""A workdir, frozen. It is known by a digest of its contents, so an unchanged one is neither packed nor sent."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from ...module_utils._job import globs
from ...module_utils._job.blocks import BLOCKS, block_in
from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.types import Derived, Shipped
from ...module_utils._programs.shell import command_line
from ...module_utils._store.job_dir import NOTES
from ...module_utils._store.snapshots import LINK, Member
from .._programs.controller import controller_of
from . import packaging_command
from .loading import LoadedJob, named_path, workdir_of
from .paths import typed_path
from .workdir import Selection

_FILES_A_BATCH = 16  # A thread's task for each small file would cost more than reading it.
_PIECE_BYTES = 1 << 18
_MOST_LINKS = 200  # Those that the target is asked to check. They are stored with the run.
_MOST_NAMED = 10


class Source(NamedTuple):
    path: Path
    member: Member


class _Reading(NamedTuple):
    """What a file or link was when it was read."""

    content: str  # A file's SHA-256, or LINK and a link's destination.
    size: int = 0
    # As in git, only the executable bit counts, so that a clone under another umask is the same job.
    mode: int = 0
    is_private: bool = False  # What only a group may read is private too, since the target has other groups.

    def as_member(self, name: str) -> Member:
        content = self.content if self.content.startswith(LINK) else self.content[:32]
        return Member(name, self.mode & (0o700 if self.is_private else 0o777), self.size, content)


class Snapshot(TypedDict):
    digest: str
    root: str
    sources: list[Source]  # In the order of their names.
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
        if "workdir" in job["spec"]:
            return take_snapshot(job, show)
        named = _named_files(job)
        return _frozen(Path(job["folder"]).absolute(), named, _read_all(named)) if named else None
    root, choice, secrets = packaged
    sources = {name: root / name for name in globs.matching(root, ["**"])}
    return {**_frozen(root, sources, _read_all(sources)), "spec": {"_packaged": choice}, "secrets": secrets}


def source_of(job: LoadedJob) -> object:
    """What two jobs have in common if they ship the same files."""
    named = frozenset(_named_files(job).items())
    if "workdir" not in job["spec"]:
        return named
    return workdir_of(job), tuple(job["spec"].get("include", ())), frozenset(_never_shipped(job)), named


def _named_files(job: LoadedJob, others: Mapping[str, Path] = {}) -> dict[str, Path]:
    """What the job's blocks ship beside the `others`, by name in the snapshot."""
    sources = {}
    for file in (file for block in BLOCKS.values() if block.shipped for file in block.shipped(job["spec"])):
        path = sources[file.name] = Path(os.path.realpath(typed_path(job["folder"], file.path)))
        if not (path.is_file() and os.access(path, os.R_OK)):
            raise InvalidJob(f"{file.field}: {path} is not a file that can be read.")
        if any(name.partition("/")[0] == file.name and other != path for name, other in others.items()):
            raise InvalidJob(f"{file.field}: workdir has {file.name} too. Choose another name with PATH#NAME.")
    return sources


def _never_shipped(job: LoadedJob) -> set[Path]:
    """The job file, and the files that a block with credentials names, which may hold some."""
    named = [(name, key) for name, block in BLOCKS.items() if block.credentials for key in block.files]
    paths = {named_path(job, name, key).resolve() for name, key in named if key in block_in(job["spec"], name)}
    paths |= {path for name, path in _named_files(job).items() if name.startswith(NOTES)}  # They only pass through.
    return paths | {Path(job["file"])} if job["file"] else paths


def _frozen(root: Path, sources: dict[str, Path], readings: dict[str, _Reading]) -> Snapshot:
    return {
        "digest": _digest(readings) + _privacy(readings),
        "root": str(root),
        "sources": [Source(sources[name], readings[name].as_member(name)) for name in sorted(sources)],
    }


def take_snapshot(job: LoadedJob, show: Callable[[str], None] = lambda _: None) -> Snapshot:
    root = workdir_of(job)
    try:
        selection = Selection(root, job["spec"].get("include", []), _never_shipped(job))
        sources = selection.sources | _named_files(job, selection.sources)
        readings = _read_all(sources)
        shipped: Shipped = {"links": dict(list(selection.links().items())[:_MOST_LINKS])}
    except OSError as error:
        raise InvalidJob(f"workdir: {error.filename}: {error.strerror}.") from None
    former = selection.former_sources()
    if former is not None:
        with contextlib.suppress(OSError):  # Then the first release could not ship this workdir either.
            known = {name: readings[name] for name, path in former.items() if selection.sources.get(name) == path}
            others = _read_all({name: path for name, path in former.items() if name not in known})
            shipped["former_digest"] = _digest(known | others)
    if selection.withheld:
        named = [f"{name} ({what})" for name, what in sorted(selection.withheld.items())]
        more = f" and {len(named) - _MOST_NAMED} more" if named[_MOST_NAMED:] else ""
        show(f"Not shipped: {', '.join(named[:_MOST_NAMED])}{more}. To ship one, name it in include.")
    return {**_frozen(root, sources, readings), "spec": {"_shipped": shipped}}


def _privacy(readings: dict[str, _Reading]) -> str:
    """The end of a snapshot's digest. It tells stored snapshots apart, and stays out of the fingerprint."""
    private = sorted(name for name, reading in readings.items() if reading.is_private)
    return "-" + hashlib.sha256(os.fsencode("\0".join(private))).hexdigest()[:16] if private else ""


def _digest(readings: dict[str, _Reading]) -> str:
    lines = [
        f"{name}\0{each.content}\0" if each.content.startswith(LINK) else f"{name}\0{each.mode:o} {each.content}\0"
        for name, each in sorted(readings.items())
    ]
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()[:32]


def _read_all(sources: dict[str, Path]) -> dict[str, _Reading]:
    """Every submit reads every file. A cache that went by sizes and times could miss a change, and ship old code."""
    paths = list(sources.values())
    batches = [paths[first : first + _FILES_A_BATCH] for first in range(0, len(paths), _FILES_A_BATCH)]
    with ThreadPoolExecutor(4) as pool:
        readings = [reading for batch in pool.map(lambda batch: list(map(_read, batch)), batches) for reading in batch]
    return dict(zip(sources, readings, strict=True))


def _read(path: Path) -> _Reading:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return _Reading(LINK + os.readlink(path))
    digest, size = hashlib.sha256(), 0
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(_PIECE_BYTES):
            digest.update(piece)
            size += len(piece)
    return _Reading(digest.hexdigest(), size, 0o777 if mode & 0o100 else 0o666, is_private=not mode & 0o004)
