"""jobyard's verbs, as both the command and the Python interface use them."""

import contextlib
import json
import math
import os
import re
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict, cast

from ansible_collections.jobyard.core.plugins.module_utils._job import messages
from ansible_collections.jobyard.core.plugins.module_utils._job.types import Record, State
from ansible_collections.jobyard.core.plugins.plugin_utils._transport.session_protocol import Message

from ._channel import Channel
from ._errors import Conflict, InvalidJob, Unreachable

if TYPE_CHECKING:
    from ansible_collections.jobyard.core.plugins.plugin_utils._engine.report import CollectedCalls, PlacedCalls

Given = str | os.PathLike[str] | Mapping[str, object]
_MOST_JOB_BYTES = 16 << 20
_TIME_TO_START = "2m"  # For the doctor's job.
# Of several hosts' errors, the first kind here explains the most.
_ERRORS: dict[str, type[Exception]] = {
    "invalid": InvalidJob,
    "conflict": Conflict,
    "timeout": TimeoutError,
    "unreachable": Unreachable,
    "unavailable": Unreachable,
    "missing": InvalidJob,
}


class Finding(messages.Finding):
    host: str


class Detected(TypedDict):
    found: messages.DetectReply
    backend: str | None  # If the inventory names one.
    variables: list[str]  # Those of jobyard's that the inventory sets for the host.


class Observer:
    """Hears what happens during a call. Each method is named after an event of the engine's report."""

    log_is_on_terminal = False

    def status(self, text: str) -> None: ...
    def progress(self, name: str, counts: dict[State, int], message: str) -> None: ...
    def notice(self, text: str) -> None: ...
    def warning(self, text: str) -> None: ...
    def log(self, text: str) -> None: ...
    def accepted(self, record: Record, action: str, diff: messages.Diff) -> None: ...
    def several(self, names: list[str]) -> None: ...
    def ended(self, record: Record) -> None: ...
    def watched(self, answer: "Answer") -> None: ...
    def placed(self, calls: "PlacedCalls") -> None: ...
    def collected(self, calls: "CollectedCalls") -> None: ...
    def question(self, text: str, is_secret: bool) -> None: ...
    def stream(self, connection: socket.socket, title: str, host: str, is_running: bool) -> None: ...


@dataclass
class Answer:
    records: list[Record] = field(default_factory=list)
    silences: list[str] = field(default_factory=list)  # Hosts that did not answer, where others did.
    folder: Path | None = None
    files: set[Path] = field(default_factory=set)
    names: list[str] = field(default_factory=list)  # The jobs of a file of several.
    disk: list[messages.DiskRow] = field(default_factory=list)
    gpus: dict[str, messages.GpusReply] = field(default_factory=dict)  # By host.
    findings: list[Finding] = field(default_factory=list)
    detected: list[Detected] = field(default_factory=list)
    unchecked_hosts: int = 0  # How many of the inventory's hosts the doctor has left out.

    @property
    def missing(self) -> list[str]:
        """Those of several jobs that have not been submitted, or not since a predecessor has run again."""
        latest = {record["name"]: record for record in self.records}
        current = {name: record["run_number"] for name, record in latest.items()}
        outdated: set[str] = set()
        while found := {
            name
            for name, record in latest.items()
            if name not in outdated
            and any(each in outdated or current.get(each, run) != run for each, run in record["after"].items())
        }:
            outdated |= found
        return [name for name in self.names if name not in latest or name in outdated]


@dataclass(frozen=True)
class Client:
    channel: Channel
    target: str | None = None
    observer: Observer = field(default_factory=Observer)
    folder: str | None = None  # Where relative paths start, if not in the current folder.

    def run_file(self, file: str, check: bool, **options: object) -> Answer:
        """The options are `wait`, `again` and `set`."""
        return self._call("run", {"file": file}, options, check)

    def run_listed(
        self, jobs: Sequence[Given], is_one: bool, check: bool, saved_as: str | None = None, **options: object
    ) -> Answer:
        listed = {"items": as_json(jobs), "is_one": is_one, "saved_as": saved_as}
        return self._call("run", {"jobs": listed}, options, check)

    def info(self, subject: Mapping[str, str], timeout: float | str | None = None, **options: object) -> Answer:
        """`subject` holds `name`, `file` or neither. The options are those of the module job_info."""
        return self._call("info", subject, {**options, "timeout": _as_duration(timeout)})

    def submit_batch(self, job: Mapping[str, object], **options: object) -> None:
        """The observer is told where the calls are."""
        self._call("submit_batch", {"jobs": {"items": as_json([job]), "is_one": True}}, options)

    def collect(self, **options: object) -> None:
        self._call("collect", {}, options)

    def list_with_gpus(self) -> Answer:
        return self._call("list", {}, {})

    def watch(self) -> None:
        """Give the observer all jobs, as `list_with_gpus` would, every second. Only an exception ends this."""
        self._call("watch", {}, {})

    def control(self, subject: Mapping[str, str], operation: str, check: bool = False, **options: object) -> Answer:
        return self._call("control", subject, {**options, "operation": operation}, check)

    def detect(self) -> Detected:
        """The target is one host."""
        return self._call("detect", {}, {}).detected[0]

    def access(self, subject: Mapping[str, str], **options: object) -> Answer:
        """The observer's `stream` serves the user's end."""
        return self._call("access", subject, options)

    def doctor(self, job: bool, timeout: float | str | None) -> Answer:
        if not job and timeout is not None:
            raise InvalidJob("A timeout is for the doctor's job. Add --job, or job=True in Python.")
        if job and timeout is None:
            timeout = _TIME_TO_START
        return self._call("doctor", {}, {"timeout": _as_duration(timeout)})

    def _call(
        self, verb: str, subject: Mapping[str, object], options: Mapping[str, object], check: bool = False
    ) -> Answer:
        request = {"verb": verb, "folder": self._current_folder(), "check": check, "target": self.target, **subject}
        request["options"] = as_json({name: value for name, value in options.items() if value is not None})
        collector = _Collector(self.observer)
        with contextlib.closing(self.channel.call(request, self.observer.log_is_on_terminal)) as events:
            for event in events:
                collector.take(event)
        return collector.answer()

    def _current_folder(self) -> str:
        try:
            return self.folder or os.getcwd()
        except FileNotFoundError:
            return self.channel.settings.folder


class _Error(NamedTuple):
    kind: str
    message: str
    is_minor: bool  # A silent host, which the call can do without if another has answered.


class _Collector:
    """Gathers a call's results, and passes its other events on."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._answer = Answer()
        self._records_by_host: dict[str, list[Record]] = {}
        self._errors: list[_Error] = []

    def take(self, event: Message) -> None:
        answer, (kind, details) = self._answer, event
        if kind == "records":
            self._records_by_host[details["host"]] = details["records"]
        elif kind == "watched":
            self._take_round(details["troubles"])
        elif kind == "fetched":
            answer.folder = Path(details["folder"])
            answer.files.update(answer.folder / name for name in details["names"])
        elif kind == "gpus":
            answer.gpus[details["host"]] = details["gpus"]
        elif kind == "disk":
            answer.disk += details["rows"]
        elif kind == "detected":
            answer.detected.append(cast(Detected, details))
        elif kind == "findings":
            findings = [{"host": details["host"], **finding} for finding in details["findings"]]
            answer.findings += cast(list[Finding], findings)
            answer.unchecked_hosts = details["unchecked"]
        elif kind == "error":
            self._errors.append(_Error(**details))
        elif kind == "several":
            answer.names = details["names"]
            self._observer.several(answer.names)
        else:
            getattr(self._observer, kind)(**details)

    def _take_round(self, troubles: dict[str, str]) -> None:
        for host in troubles.keys() & self._records_by_host.keys():
            self._records_by_host[host] = [_unheard(record, host) for record in self._records_by_host[host]]
            self._answer.gpus.pop(host, None)
        if troubles or self._records_by_host:
            self._observer.watched(replace(self.answer(), silences=list(troubles.values())))

    def answer(self) -> Answer:
        fatal = [error for error in self._errors if not error.is_minor or not self._records_by_host]
        if fatal:
            first = min(fatal, key=lambda error: list(_ERRORS).index(error.kind))
            raise _ERRORS[first.kind](first.message)
        answer = self._answer
        places = {name: place for place, name in enumerate(answer.names)}
        answer.records = sorted(_merged(self._records_by_host), key=lambda record: places.get(record["name"], 0))
        if answer.names and not answer.records:
            raise InvalidJob("None of the file's jobs has been submitted.")
        answer.disk.sort(key=lambda row: (row["name"] is None, row["name"] or "", row["host"]))
        answer.findings.sort(key=lambda finding: finding["host"])
        answer.silences = list(dict.fromkeys(error.message for error in self._errors))
        return answer


def _unheard(record: Record, host: str) -> Record:
    """What is left of a record when its host has fallen silent."""
    if record["state"] not in ("pending", "running"):
        return record
    message = f"it was {record['state']} when {host} last answered"
    return {**record, "state": "unknown", "message": message, "expected_start": None}


def _as_duration(timeout: float | str | None) -> str | None:
    """A bare number is seconds, also as text."""
    if isinstance(timeout, int | float) or (isinstance(timeout, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)?", timeout)):
        return f"{max(1, math.ceil(float(timeout)))}s"
    return timeout


def as_json(value: object) -> object:
    """In JSON's own types. It is measured piece by piece, since a small dict can refer to a large value many times."""
    pieces, size = [], 0
    try:
        for piece in json.JSONEncoder(default=_as_plain_type).iterencode(value):
            pieces.append(piece)
            size += len(piece)
            if size > _MOST_JOB_BYTES:
                raise InvalidJob(f"The jobs of one call may hold {_MOST_JOB_BYTES >> 20} MiB. Ship data in workdir.")
        return json.loads("".join(pieces))
    except (ValueError, RecursionError):
        raise InvalidJob("job: it is nested too deeply, or refers to itself.") from None
    except TypeError as error:
        raise InvalidJob(f"job: {error}.") from None


def _as_plain_type(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise InvalidJob(f"job: {value!r} is not text, a number, a list or a mapping.")


def _merged(by_host: dict[str, list[Record]]) -> list[Record]:
    """Every member of a gang has a copy of its record. The leader's counts, if it has answered."""
    unique = {}
    for host, records in by_host.items():
        for record in records:
            if record["log_host"] == host or record["log_host"] not in by_host:
                unique[record["key"] or (host, record["name"], record["run_number"])] = record
    return sorted(unique.values(), key=lambda record: (record["name"], record["target"] or "", record["run_number"]))
