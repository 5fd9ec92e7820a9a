"""Reading a job file, and the files that its jobs name. Every error names its line."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from ..module_utils._job import fields
from ..module_utils._job.blocks import BLOCKS
from ..module_utils._job.errors import InvalidJob
from ..module_utils._job.kinds import FieldError
from . import _singa
from ._job_document import Document, KeyPath
from ._job_settings import with_settings
from ._paddlecloud import backend_yaml
from ._paths import typed_path
from ._pipeline.order import Cycle, predecessors_first

_MOST_BYTES = 1 << 20


class Job(TypedDict):
    spec: dict[str, Any]
    folder: str  # What the job's paths on the controller are relative to.
    file: str | None
    recipe: NotRequired[dict[str, Any]]  # How to package a backend.yaml.
    stored: NotRequired[dict[str, Any]]  # For a retry: the digest of its `snapshot`, and the `host` that has it.


class _Entry(NamedTuple):
    """A job as it was written."""

    given: Any
    folder: str
    file: str | None
    place: Callable[[KeyPath], str]  # Where a field of it stands, as the start of a message.


def load(
    file: str, render: Callable[[str], str], settings: list[str], target: str | None, folder: str | None
) -> list[Job]:
    """Read a job file, and apply KEY=VALUE settings over each job. With a `folder`, it is a list from the driver."""
    entries = _entries_of_driver(file, render, folder) if folder else _entries(file, render)
    jobs = [_parsed(entry, settings) for entry in entries]
    for job in jobs if target else []:
        job["spec"]["target"] = str(target)
    if jobs[1:]:
        _check_together(jobs, entries)
        # The play has the hosts of all targets, so a job without one cannot have the play's.
        for job in jobs if any("target" in job["spec"] for job in jobs) else []:
            job["spec"].setdefault("target", "localhost")
    return jobs


def _entries(file: str, render: Callable[[str], str]) -> list[_Entry]:
    path = typed_path("", file)
    document = Document(_read(path, file, render), file)
    folder, resolved = str(path.absolute().parent), str(path.resolve())
    return [_Entry(given, folder, resolved, partial(document.place, prefix)) for given, prefix in document.jobs()]


def _entries_of_driver(file: str, render: Callable[[str], str], folder: str) -> list[_Entry]:
    """Its items are job files and dicts."""
    listed, entries = json.loads(Path(file).read_bytes()), []

    def place(number: int, _path: KeyPath) -> str:
        return f"jobs[{number}]: " if listed["items"][1:] else ""

    for number, item in enumerate(listed["items"]):
        is_file = isinstance(item, str)
        entries += _entries(item, render) if is_file else [_Entry(item, folder, None, partial(place, number))]
    if listed["is_one"] and entries[1:]:
        raise InvalidJob(f"{listed['items'][0]}: it holds {len(entries)} jobs. Give it to run_all.")
    return entries


def _parsed(entry: _Entry, settings: list[str]) -> Job:
    changed, set_paths = with_settings(entry.given, settings)
    try:
        return {**from_mapping(changed, entry.folder), "file": entry.file}
    except FieldError as error:
        was_set = any(error.path[: len(each)] == each[: len(error.path)] for each in set_paths if error.path)
        raise InvalidJob(f"--set {error}" if was_set else f"{entry.place(error.path)}{error}") from None


def _check_together(jobs: list[Job], entries: list[_Entry]) -> None:
    named: dict[str, _Entry] = {}
    for job, entry in zip(jobs, entries, strict=True):
        spec = job["spec"]
        if spec["name"] in named:
            raise InvalidJob(
                f'{entry.place(("name",))}name: an earlier job is called "{spec["name"]}" too. Rename one.'
            )
        if spec.get("_singa", {}).get("hosts") and "target" not in spec:
            raise InvalidJob(
                f"{entry.place(('singa', 'hostfile'))}singa.hostfile: among several jobs, it needs target."
            )
        named[spec["name"]] = entry
    try:
        predecessors_first({job["spec"]["name"]: job["spec"] for job in jobs})
    except Cycle as cycle:
        raise InvalidJob(f"{named[cycle.first].place(('after',))}{cycle}") from None


def from_mapping(given: Any, folder: str) -> Job:
    job: Job = {"spec": fields.parse(given), "folder": folder, "file": None}
    if "workdir" in job["spec"] and not os.path.isdir(workdir_of(job)):
        raise FieldError(f"{workdir_of(job)} is not a folder.", ("workdir",))
    spec = job["spec"]
    for name, block in BLOCKS.items():
        for key in (key for key in block.files if key in spec.get(name, {})):
            spec.setdefault("_files", {})[f"{name}.{key}"] = named_text(job, name, key)
        if block.check_files and name in spec:
            block.check_files(spec)
    if "script" in spec.get("slurm", {}):
        spec["_script"] = _place_of_script(job)
    if "singa" in spec:
        hostfile = named_text(job, "singa", "hostfile") if "hostfile" in spec["singa"] else None
        spec["_singa"] = _singa.read(spec, hostfile)
    if "backend_yaml" in spec.get("paddlecloud", {}):
        job["recipe"] = backend_yaml.fold_in(spec, folder, _text_of)
    return job


def _place_of_script(job: Job) -> dict[str, str]:
    folder = Path(os.path.realpath(named_path(job, "slurm", "script").parent))
    if "workdir" in job["spec"] and folder.is_relative_to(workdir_of(job)):
        return {"shipped_in": str(folder.relative_to(workdir_of(job)))}
    return {"folder": str(folder)}


def named_text(job: Job, block: str, key: str) -> str:
    return _text_of(named_path(job, block, key), (block, key))


def named_path(job: Job, block: str, key: str) -> Path:
    return typed_path(job["folder"], job["spec"][block][key])


def _text_of(path: Path, field: KeyPath) -> str:
    """Read a file that a field leads to, without the byte-order mark and the CRLF that programs would trip over."""
    try:
        with path.open("rb") as stream:
            content = stream.read(_MOST_BYTES + 1)
    except OSError as error:
        raise FieldError(f"{path}: {error.strerror}.", field) from None
    if len(content) > _MOST_BYTES:
        raise FieldError(f"{path} is larger than 1 MiB. Ship its data in workdir.", field)
    if b"\0" in content:
        raise FieldError(f"{path} is not UTF-8 text. Save it as UTF-8.", field)
    return content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def workdir_of(job: Job) -> Path:
    return Path(os.path.realpath(typed_path(job["folder"], job["spec"]["workdir"])))


def _read(path: Path, file: str, render: Callable[[str], str]) -> bytes | str:
    try:
        with path.open("rb") as stream:
            content = stream.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InvalidJob(f"{file}: {error.strerror}.") from None
    if len(content) > _MOST_BYTES:
        raise InvalidJob(f"{file}: a job file may hold 1 MiB at most.")
    if path.suffix != ".j2":
        return content
    try:
        return render(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidJob(f"{file}: this is not UTF-8 text. Save it as UTF-8.") from None
    except InvalidJob as error:
        raise InvalidJob(f"{file}: {error}") from None
