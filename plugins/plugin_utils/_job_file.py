"""Reading a job file. Every scalar stays the text that was typed, and every error names its line."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

import yaml

from ..module_utils._job import fields
from ..module_utils._job.blocks import BLOCKS
from ..module_utils._job.errors import InvalidJob
from ..module_utils._job.kinds import FieldError
from . import _singa
from ._paddlecloud import backend_yaml
from ._pipeline.order import Cycle, predecessors_first
from ._yaml_advice import NO_BREAK_SPACE, advice_on, no_break_advice

_MOST_BYTES = 1 << 20
_MOST_VALUES = 200_000
_KeyPath = tuple[str | int, ...]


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
    place: Callable[[_KeyPath], str]  # Where a field of it stands, as the start of a message.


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
    path = Path(file).expanduser()
    document = _Document(_read(path, file, render), file)
    folder, resolved = str(path.absolute().parent), str(path.resolve())
    return [_Entry(given, folder, resolved, partial(document.place, prefix)) for given, prefix in document.jobs()]


def _entries_of_driver(file: str, render: Callable[[str], str], folder: str) -> list[_Entry]:
    """Its items are job files and dicts."""
    listed, entries = json.loads(Path(file).read_bytes()), []

    def place(number: int, _path: _KeyPath) -> str:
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
    if "workdir" in job["spec"] and not workdir_of(job).is_dir():
        raise FieldError(f"{workdir_of(job)} is not a folder.", ("workdir",))
    spec = job["spec"]
    for name, block in BLOCKS.items():
        for key in (key for key in block.files if key in spec.get(name, {})):
            spec.setdefault("_files", {})[f"{name}.{key}"] = named_text(job, name, key)
        if block.check_files and name in spec:
            block.check_files(spec)
    if "singa" in spec:
        hostfile = named_text(job, "singa", "hostfile") if "hostfile" in spec["singa"] else None
        spec["_singa"] = _singa.read(spec, hostfile)
    if "backend_yaml" in spec.get("paddlecloud", {}):
        job["recipe"] = backend_yaml.fold_in(spec, folder, _text_of)
    return job


def named_text(job: Job, block: str, key: str) -> str:
    return _text_of(named_path(job, block, key), (block, key))


def named_path(job: Job, block: str, key: str) -> Path:
    return Path(job["folder"], Path(job["spec"][block][key]).expanduser())


def _text_of(path: Path, field: _KeyPath) -> str:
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
    return Path(job["folder"], Path(job["spec"]["workdir"]).expanduser()).resolve()


def with_settings(given: Any, settings: list[str]) -> tuple[Any, list[_KeyPath]]:
    changed = copy.deepcopy(given)
    paths: list[_KeyPath] = []
    for setting in settings if isinstance(changed, dict) else []:
        key, has_value, value = setting.partition("=")
        if not has_value or not key:
            raise InvalidJob(f'--set "{setting}": write KEY=VALUE, such as resources.memory=64G.')
        *parents, last = key.split(".", 2 if key.partition(".")[0] in BLOCKS else 1)
        holder = changed
        for parent in parents:
            if not isinstance(holder.get(parent), dict):
                holder[parent] = {}
            holder = holder[parent]
        holder[last] = _setting_value(key, value)
        paths.append((*parents, last))
    return changed, paths


def _setting_value(key: str, value: str) -> Any:
    name, _, subkey = key.partition(".")
    field = fields.FIELDS.get(name)
    if field and subkey:
        field = (field.kind.fields or {}).get(subkey)
    # A command line may begin with a bracket too, but then a space follows it.
    is_nested = key == "slurm.args" or name == "matrix" or (field and field.kind.ansible_type != "str")
    is_yaml = is_nested and value.startswith(("[", "{"))
    is_shell = key == "run" and value.startswith(("[ ", "[[ ", "{"))
    return _Document(value, f"--set {key}").values[0] if is_yaml and not is_shell else value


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


class _Document:
    def __init__(self, content: bytes | str, label: str) -> None:
        self._label = label
        self._lines: dict[_KeyPath, int] = {}
        self._count = 0
        try:
            nodes = [node for node in yaml.compose_all(content, yaml.BaseLoader) if node.value != ""]
            self.values = [self._convert(node, (index,)) for index, node in enumerate(nodes)]
        except yaml.MarkedYAMLError as error:
            raise self._error(error.problem_mark, f"{error.problem}. {advice_on(error)}".strip()) from None
        except yaml.reader.ReaderError as error:
            if error.encoding == "unicode" and error.character:  # NULs come of UTF-16 without its mark.
                raise InvalidJob(
                    f"{label}: it holds the control character U+{error.character:04X}. Remove it."
                ) from None
            raise InvalidJob(f"{label}: this is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
        except RecursionError:
            raise InvalidJob(f"{label}: it is nested too deeply, or an alias refers to itself.") from None

    def jobs(self) -> list[tuple[Any, _KeyPath]]:
        jobs: list[tuple[Any, _KeyPath]] = []
        for number, value in enumerate(self.values):
            is_list = isinstance(value, list)
            jobs += [(each, (number, index)) for index, each in enumerate(value)] if is_list else [(value, (number,))]
        if not jobs:
            raise InvalidJob(f'{self._label}: it holds 0 jobs. Write one, with at least "name" and "run".')
        return jobs

    def place(self, prefix: _KeyPath, field: _KeyPath) -> str:
        path = prefix + field
        while path and path not in self._lines:
            path = path[:-1]
        return f"{self._label}:{self._lines[path]}: " if path else f"{self._label}: "

    def _error(self, mark: Any, problem: str) -> InvalidJob:
        return InvalidJob(f"{self._label}:{mark.line + 1}: {problem}")

    def _convert(self, node: yaml.Node, path: _KeyPath) -> Any:
        self._lines.setdefault(path, node.start_mark.line + 1)
        self._count += 1
        if self._count > _MOST_VALUES:
            raise self._error(node.start_mark, f"its aliases expand to more than {_MOST_VALUES:,} values.")
        if not node.tag.startswith("tag:yaml.org") and node.tag != "!unsafe":
            advice = "Name a Vault variable under secrets." if node.tag == "!vault" else "Put the text in quotes."
            raise self._error(node.start_mark, f'YAML reads "{node.tag}" as a tag. {advice}')
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*path, index)) for index, item in enumerate(node.value)]
        return self._convert_mapping(node, path) if isinstance(node, yaml.MappingNode) else node.value

    def _convert_mapping(self, node: yaml.MappingNode, path: _KeyPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key.start_mark, 'text that begins with "{" needs quotes.')
            if NO_BREAK_SPACE in key.value:
                raise self._error(key.start_mark, no_break_advice(key.start_mark.line))
            if key.value in seen:
                raise self._error(key.start_mark, f"{key.value}: is also on line {self._lines[*path, key.value]}.")
            seen.add(key.value)
            self._lines[*path, key.value] = key.start_mark.line + 1
            converted = self._convert(value, (*path, key.value))
            sources = converted if isinstance(converted, list) else [converted]
            if key.value == "<<" and all(isinstance(source, dict) for source in sources):
                merged = {name: each for source in reversed(sources) for name, each in source.items()}
            else:
                own[key.value] = converted
        return {**merged, **own}
