"""jobyard's verbs, as both the command and the Python interface use them."""

import contextlib
import json
import math
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from . import _ansible, _extra_vars
from ._errors import Conflict, InvalidJob, Unreachable

Record = dict[str, Any]
Given = str | os.PathLike[str] | Mapping[str, Any]
_MOST_JOB_BYTES = 16 << 20
# Of several hosts' errors, the first kind here explains the most.
_ERRORS: dict[str, type[Exception]] = {
    "invalid": InvalidJob,
    "conflict": Conflict,
    "timeout": TimeoutError,
    "unreachable": Unreachable,
    "unavailable": Unreachable,
    "missing": InvalidJob,
}


class Observer:
    """Hears what happens during a call. Each method is named after an event of the plugins."""

    def status(self, text: str) -> None: ...
    def progress(self, name: str, counts: dict[str, int], message: str) -> None: ...
    def notice(self, text: str) -> None: ...
    def warning(self, text: str) -> None: ...
    def log(self, text: str) -> None: ...
    def accepted(self, record: Record, action: str, diff: dict[str, str]) -> None: ...
    def several(self, names: list[str]) -> None: ...
    def ended(self, record: Record) -> None: ...


@dataclass
class Answer:
    records: list[Record] = field(default_factory=list)
    silences: list[str] = field(default_factory=list)  # Hosts that did not answer, where others did.
    folder: Path | None = None
    files: set[Path] = field(default_factory=set)
    names: list[str] = field(default_factory=list)  # The jobs of a file of several.
    disk: list[dict[str, Any]] = field(default_factory=list)  # What a removal has freed and kept, by host and job.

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
    settings: _ansible.Settings
    target: str | None = None
    observer: Observer = field(default_factory=Observer)

    def run(
        self,
        jobs: str | Sequence[Given],
        *,
        check: bool,
        is_one: bool = False,
        changes: Sequence[str] = (),
        **how: bool,
    ) -> Answer:
        """Run a job file, or a list of files and dicts. `how` holds `wait` and `again`."""
        variables = _prefixed({**how, "set": changes})
        if isinstance(jobs, str):
            return self._play("run_job", {**variables, "job_file": jobs}, check)
        with tempfile.NamedTemporaryFile("w", encoding="ascii", suffix=".json") as file:
            _write_json({"items": jobs, "is_one": is_one}, file)
            file.flush()
            return self._play(
                "run_job", {**variables, "job_file": file.name, "__job_folder": self.settings.folder}, check
            )

    def info(self, subject: Mapping[str, str], timeout: float | str | None = None, **options: Any) -> Answer:
        """`subject` holds `name`, `file` or neither. The options are those of the module job_info."""
        options["timeout"] = as_duration(timeout)
        return self._play("job_info", _prefixed({**subject, **options}))

    def control(self, subject: Mapping[str, str], operation: str, check: bool = False, **options: Any) -> Answer:
        return self._play("job_control", _prefixed({**subject, **options, "operation": operation}), check)

    def _play(self, playbook: str, variables: Mapping[str, Any], check: bool = False) -> Answer:
        variables = {**variables, **_prefixed({"target": self.target})}
        answer, by_host, errors = Answer(), {}, []
        with contextlib.closing(_ansible.play(playbook, variables, self.settings, check)) as events:
            for event in events:
                kind = event.pop("event")
                if kind == "records":
                    by_host[event["host"]] = event["records"]
                elif kind == "fetched":
                    answer.folder = Path(event["folder"])
                    answer.files.update(answer.folder / name for name in event["names"])
                elif kind == "disk":
                    answer.disk += event["rows"]
                elif kind == "several":
                    answer.names = event["names"]
                    self.observer.several(answer.names)
                elif kind == "error":
                    errors.append(event)
                elif kind != "exit":
                    getattr(self.observer, kind)(**event)
        fatal = [error for error in errors if not error["is_minor"] or not by_host]
        if fatal:
            first = min(fatal, key=lambda error: list(_ERRORS).index(error["kind"]))
            raise _ERRORS[first["kind"]](first["message"])
        if not by_host or (event["code"] and not errors and not _any_failed(by_host)):
            raise ansible_error(event["output"], self.settings)
        places = {name: place for place, name in enumerate(answer.names)}
        answer.records = sorted(_merged(by_host), key=lambda record: places.get(record["name"], 0))
        if answer.names and not answer.records:
            raise InvalidJob("None of the file's jobs has been submitted.")
        answer.disk.sort(key=lambda row: (row["name"] is None, row["name"] or "", row["host"]))
        answer.silences = list(dict.fromkeys(error["message"] for error in errors))
        return answer


def as_duration(timeout: float | str | None) -> str | None:
    """A bare number is seconds, also as text."""
    if isinstance(timeout, int | float) or (isinstance(timeout, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)?", timeout)):
        return f"{max(1, math.ceil(float(timeout)))}s"
    return timeout


def _prefixed(options: Mapping[str, Any]) -> dict[str, Any]:
    return {f"job_{name}": value for name, value in options.items() if value is not None}


def _write_json(value: Any, file: IO[str]) -> None:
    """Piece by piece, since a small dict can refer to one large value many times."""
    size = 0
    try:
        for piece in json.JSONEncoder(default=_as_json).iterencode(value):
            size += file.write(piece)
            if size > _MOST_JOB_BYTES:
                raise InvalidJob(f"The jobs of one call may hold {_MOST_JOB_BYTES >> 20} MiB. Ship data in workdir.")
    except (ValueError, RecursionError):
        raise InvalidJob("job: it is nested too deeply, or refers to itself.") from None


def _as_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise InvalidJob(f"job: {value!r} is not text, a number, a list or a mapping.")


def _any_failed(by_host: dict[str, list[Record]]) -> bool:
    return any(record["state"] != "succeeded" for records in by_host.values() for record in records)


def _merged(by_host: dict[str, list[Record]]) -> list[Record]:
    """Every member of a gang has a copy of its record. The leader's counts, if it has answered."""
    unique = {}
    for host, records in by_host.items():
        for record in records:
            if record["log_host"] == host or record["log_host"] not in by_host:
                unique[record["key"] or (host, record["name"], record["run_number"])] = record
    return sorted(unique.values(), key=lambda record: (record["name"], record["target"] or "", record["run_number"]))


def ansible_error(output: str, settings: _ansible.Settings) -> Exception:
    """Put into a line what stopped Ansible before, or outside, jobyard's plugins."""
    for extra in settings.extra_vars:
        if isinstance(extra, str):
            _extra_vars.check(extra, settings.folder)
    found = re.findall(r"^\[(ERROR|WARNING)\]: (.+)", output, re.MULTILINE)
    # Each inventory plugin has its say, and the first only that the file is not meant for it.
    causes = [text for _, text in found if "Failed to parse" in text and "no root 'plugin' key" not in text][:1]
    causes += [text for level, text in found if level == "ERROR"][:1]
    causes += re.findall(r"^(?:ERROR|ansible\.errors\.AnsibleOptionsError): (.+)", output, re.MULTILINE)[-1:]
    if not causes:
        return Unreachable(f"Ansible ended without an answer. Its last words:\n{output[-1000:].strip()}")
    message = "Ansible says: " + " ".join(cause.rstrip(". ") + "." for cause in causes)
    if re.search(r"^\w+ password.*: *$", output, re.MULTILINE):
        message += " jobyard cannot ask for a password. Keep it in a file, as with vault_password_file in ansible.cfg."
    return (
        Unreachable(message)
        if re.search("UNREACHABLE|dead state|Unexpected Exception", output)
        else InvalidJob(message)
    )
