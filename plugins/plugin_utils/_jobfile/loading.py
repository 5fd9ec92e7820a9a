"""Reading a job file, and the files that its jobs name. Every error names its line."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from ...module_utils._job import fields
from ...module_utils._job.blocks import BLOCKS, block_in
from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.kinds import FieldError
from ...module_utils._job.matrix import Matrix
from ...module_utils._job.typed import Declared
from ...module_utils._job.types import Spec
from ...module_utils._programs.registry import program_of
from .._environments.controller import controllers_of
from .._programs.controller import controller_of
from .cpu_limit import OutOfTime, cpu_limit
from .document import MOST_TEXT, Document, KeyPath, Problem, refusal
from .order import Cycle, predecessors_first
from .overrides import with_settings
from .paths import typed_path
from .variables import check_size, unexpanded_in

_MOST_BYTES = 1 << 20
_MOST_RENDERED = 4 << 20
_MOST_RENDERING_SECONDS = 10  # Ansible renders in one call, so a runaway loop shows only by its time.
_MOST_JOBS = 10_000
_MOST_POINTS = 500_000
_MOST_ERRORS = 20


class Stored(TypedDict):
    snapshot: str | None  # Its digest.


class LoadedJob(TypedDict):
    spec: Spec
    folder: str  # What the job's paths on the controller are relative to.
    file: str | None
    recipe: NotRequired[Declared]  # Of a program that packages its files itself. Only that knows the keys.
    inputs: NotRequired[dict[str, Declared]]  # By environment, what it is built from. No run stores that.
    attachment: NotRequired[str]  # The path of the executor's calls.
    stored: NotRequired[Stored]  # For a retry.


class Listed(TypedDict):
    """Jobs as Python gives them."""

    items: list[str | dict[str, Any]]  # Job files, and jobs.
    is_one: bool  # Whether a file of several is refused.
    saved_as: NotRequired[str | None]  # The job file that the jobs are being written to, which is never shipped.


class _Entry(NamedTuple):
    """A job as it was written."""

    given: Any
    folder: str
    file: str | None
    locate: Callable[[KeyPath], tuple[int, str]]  # A field's line, and the start of a message about it.

    def problem(self, error: FieldError, is_slip: bool = False) -> Problem:
        line, where = self.locate(error.path)
        return Problem(line, f"{where}{error}", is_slip)


def load(
    source: str | Listed,
    folder: str,
    render: Callable[[str], str],
    settings: list[str],
    target: str | None,
    is_launching: bool = True,
) -> list[LoadedJob]:
    """Read a job file or a list, and apply KEY=VALUE settings over each job. Paths start at `folder`.

    Unless it is launching, a file with slips will do, since its jobs may have been submitted all the same.
    """
    if isinstance(source, str):
        entries, problems = _entries(source, folder, render)
    else:
        entries, problems = _entries_of_list(source, folder, render)
    if len(entries) > _MOST_JOBS:
        raise InvalidJob(f"One submit may hold {_MOST_JOBS:,} jobs, not {len(entries):,}. Use matrix, or split them.")
    parsed, size, points = [], 0, 0
    for entry in entries:
        job, own = _parsed(entry, settings)
        problems += own
        if job:
            parsed.append((job, entry))
            size += sum(map(len, job["spec"].get("_files", {}).values()))
            points += len(Matrix(job["spec"].get("matrix", [])))
        if points > _MOST_POINTS and is_launching:
            raise InvalidJob(f"The sweeps of one submit may have {_MOST_POINTS:,} points in all. Split them.")
        if size > MOST_TEXT:
            raise InvalidJob(f"The files that the jobs name hold more than {MOST_TEXT >> 20} MiB in all. Split them.")
        if not job and len(problems) > _MOST_ERRORS:
            break
    jobs = [job for job, _ in parsed]
    for job in jobs if target else []:
        job["spec"]["target"] = str(target)
    problems += _problems_together(parsed) if jobs[1:] else []
    if any(is_launching or not problem.is_slip for problem in problems):
        raise refusal(sorted(problems, key=lambda problem: problem.line))
    if jobs[1:]:
        # The play has the hosts of all targets, so a job without one cannot have the play's.
        for job in jobs if any("target" in job["spec"] for job in jobs) else []:
            job["spec"].setdefault("target", "localhost")
    return jobs


def _entries(file: str, folder: str, render: Callable[[str], str]) -> tuple[list[_Entry], list[Problem]]:
    path = typed_path(folder, file)
    document = Document(_read(path, file, render), file)
    parent, resolved = str(path.absolute().parent), str(path.resolve())
    entries = [_Entry(given, parent, resolved, partial(document.locate, prefix)) for given, prefix in document.jobs()]
    return entries, document.problems


def _entries_of_list(listed: Listed, folder: str, render: Callable[[str], str]) -> tuple[list[_Entry], list[Problem]]:
    entries, problems = [], []

    def locate(number: int, _path: KeyPath) -> tuple[int, str]:
        return 0, f"jobs[{number}]: " if listed["items"][1:] else ""

    for number, item in enumerate(listed["items"]):
        if isinstance(item, str):
            own_entries, own_problems = _entries(item, folder, render)
            entries += own_entries
            problems += own_problems
        else:
            entries.append(_Entry(item, folder, listed.get("saved_as"), partial(locate, number)))
    if listed["is_one"] and entries[1:]:
        raise InvalidJob(f"{listed['items'][0]}: it holds {len(entries)} jobs. Give it to run_all.")
    return entries, problems


def _parsed(entry: _Entry, settings: list[str]) -> tuple[LoadedJob | None, list[Problem]]:
    changed, set_paths = with_settings(entry.given, settings)

    def problem(error: FieldError, is_slip: bool = False) -> Problem:
        was_set = any(error.path[: len(each)] == each[: len(error.path)] for each in set_paths if error.path)
        return Problem(0, f"--set {error}", is_slip) if was_set else entry.problem(error, is_slip)

    slips = [problem(error, is_slip=True) for error in unexpanded_in(changed)]
    try:
        return {**from_mapping(changed, entry.folder), "file": entry.file}, slips
    except FieldError as error:
        return None, [*map(problem, _all_errors(changed, entry.folder, error.apart())), *slips]


def _all_errors(given: Any, folder: str, errors: list[FieldError]) -> list[FieldError]:
    """Some checks wait for others to pass, so check the job again without the fields that are wrong."""
    wrong: set[str | int] = set()
    found = list(errors)
    while not wrong >= (latest := {error.path[0] for error in errors if error.path}) and len(found) < _MOST_ERRORS:
        wrong |= latest
        if wrong & BLOCKS.keys():  # A block changes what the other fields need.
            break
        # What a misspelt key was meant to be is as good as wrong.
        doubtful = wrong | {word for error in found for word in re.findall(r'Did you mean "(\w+)', error.problem)}
        stand_ins = {key: "x" for key in ("name", "run") if key in doubtful}
        try:
            from_mapping({**stand_ins, **{key: given[key] for key in given if key not in wrong}}, folder)
            break
        except FieldError as further:
            errors = further.apart()
        found += [each for each in errors if not doubtful & {*each.path[:1], *re.findall(r"\w+", each.problem)}]
    return found


def _problems_together(parsed: list[tuple[LoadedJob, _Entry]]) -> Iterator[Problem]:
    named: dict[str, _Entry] = {}
    for job, entry in parsed:
        spec = job["spec"]
        if spec["name"] in named:
            yield entry.problem(FieldError(f'an earlier job is called "{spec["name"]}" too. Rename one.', ("name",)))
        hosts_field = program_of(spec).hosts_field
        if hosts_field and controller_of(spec).hosts_in_file(spec) and "target" not in spec:
            yield entry.problem(FieldError("among several jobs, it needs target.", tuple(hosts_field.split("."))))
        named[spec["name"]] = entry
    try:
        predecessors_first({job["spec"]["name"]: job["spec"] for job, _ in parsed})
    except Cycle as cycle:
        line, where = named[cycle.first].locate(("after",))
        yield Problem(line, f"{where}{cycle}")


def from_mapping(given: Any, folder: str) -> LoadedJob:
    job: LoadedJob = {"spec": fields.parse(given), "folder": folder, "file": None}
    if "workdir" in job["spec"] and not os.path.isdir(workdir_of(job)):
        raise FieldError(f"{workdir_of(job)} is not a folder.", ("workdir",))
    spec = job["spec"]
    check_size(spec)
    for name, block in BLOCKS.items():
        for key in (key for key in block.files if key in block_in(spec, name)):
            spec.setdefault("_files", {})[f"{name}.{key}"] = named_text(job, name, key)
    controller_of(spec).read_files(job)
    for name, controller in controllers_of(spec).items():
        job.setdefault("inputs", {})[name] = controller.read_files(job)
    return job


def named_text(job: LoadedJob, block: str, key: str) -> str:
    return text_of(named_path(job, block, key), (block, key))


def named_path(job: LoadedJob, block: str, key: str) -> Path:
    return typed_path(job["folder"], str(block_in(job["spec"], block)[key]))


def text_of(path: Path, field: KeyPath, most_bytes: int = _MOST_BYTES) -> str:
    """Read a file that a field leads to, without the byte-order mark and the CRLF that programs would trip over."""
    try:
        with path.open("rb") as stream:
            content = stream.read(most_bytes + 1)
    except OSError as error:
        raise FieldError(f"{path}: {error.strerror}.", field) from None
    if len(content) > most_bytes:
        raise FieldError(f"{path} is larger than {most_bytes >> 20} MiB. Ship its data in workdir.", field)
    if b"\0" in content:
        raise FieldError(f"{path} is not UTF-8 text. Save it as UTF-8.", field)
    return content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def workdir_of(job: LoadedJob) -> Path:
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
        with cpu_limit(_MOST_RENDERING_SECONDS):
            rendered = render(content.decode("utf-8-sig"))
    except OutOfTime:
        raise InvalidJob(f"{file}: a template may take {_MOST_RENDERING_SECONDS} s of CPU time at most.") from None
    except UnicodeDecodeError:
        raise InvalidJob(f"{file}: this is not UTF-8 text. Save it as UTF-8.") from None
    except InvalidJob as error:
        raise InvalidJob(f"{file}: {error}") from None
    if len(rendered) > _MOST_RENDERED:
        raise InvalidJob(f"{file}: a template may render to {_MOST_RENDERED >> 20} MiB at most.")
    return rendered
