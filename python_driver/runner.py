"""Run jobs from Python.

from jobyard import runner

job = runner.run("job.yml", inventory="inventory.yml")
if job.ok:
    job.fetch("results")
"""

import dataclasses
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from . import _doctor, _report
from ._ansible import Settings
from ._client import Answer, Client, Given, Observer
from ._errors import Conflict, InvalidJob, JobyardError, Unreachable

__all__ = [
    "Conflict",
    "InvalidJob",
    "Job",
    "JobyardError",
    "Unreachable",
    "doctor",
    "get",
    "jobs",
    "prune",
    "run",
    "run_all",
]

_Path = str | os.PathLike[str]
_Inventory = _Path | Sequence[_Path] | None
_Point = str | Mapping[str, Any] | None
_OnLog = Callable[[str], object] | None
_LONGEST_LINE = 1 << 20
_AnyJob = TypeVar("_AnyJob", bound="Job")


class Job:
    """One run of a job. Every key of its record is an attribute, as it was at the last call."""

    def __init__(self, record: dict[str, Any], client: Client) -> None:
        """Not for users: handles come from `run`, `get` and `jobs`."""
        self.record = record
        self._client = dataclasses.replace(client, target=record["target"] or client.target, observer=Observer())

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["record"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __repr__(self) -> str:
        return f"<Job {self.name} run {self.run_number} on {self.target}: {self.state}>"

    @property
    def ok(self) -> bool:
        return bool(self.state == "succeeded")

    def refresh(self) -> Self:
        """Read the record again."""
        self._info()
        return self

    def wait(self, timeout: float | None = None, *, on_log: _OnLog = None) -> Self:
        """Return when the run has ended, however it ended. After `timeout` seconds, raise TimeoutError."""
        self._info(_Lines(on_log), wait=True, timeout=timeout, logs=on_log is not None)
        return _known(self)

    def logs(self, *, attempt: int | None = None, rank: int | None = None, point: _Point = None) -> str:
        """Return the log so far, of the latest attempt unless another is named."""
        observer = _WholeLog()
        self._info(observer, logs=True, attempt=attempt, rank=rank, point=point)
        return "".join(observer.parts)

    def fetch(self, folder: _Path = ".", *, point: _Point = None) -> Path:
        """Copy the run's outputs into `folder/NAME`, and return that path."""
        answer = self._info(dest=Path(os.path.expanduser(folder)).absolute(), point=point)
        assert answer.folder is not None
        return answer.folder

    def report(self, format: str = "table", *, point: _Point = None) -> str:
        """Return what the run has used, as a `table`, or as `markdown`, `csv`, `json` or `html`."""
        _report.check_format(format)
        return _report.written(self._info(timelines=format == "html", point=point).records[-1], format)

    def cancel(self, *, force: bool = False) -> Self:
        """End every active run of the job, and wait until they are gone."""
        for record in self._control("cancel", force=force).records:
            if record["run_number"] == self.run_number:
                self.record = record
                return self
        return self.refresh()

    def retry(self, *, wait: bool = True, on_log: _OnLog = None) -> "Job":
        """Run the stored job again unless it has succeeded, and return the new run."""
        job = Job(self._control("retry", on_log, wait=wait, run=self.run_number).records[-1], self._client)
        return _known(job) if wait else job

    def remove(self, *, purge: bool = False) -> None:
        """Delete the job's records and logs, and with `purge` its JOB_DIRs."""
        self._control("remove", purge=purge)

    def _info(self, observer: "_Warnings | None" = None, **options: Any) -> Answer:
        answer = _call(
            self._client, observer, lambda client: client.info({"name": self.name}, run=self.run_number, **options)
        )
        if options.get("point") is None:  # Otherwise the record lacks the other points.
            self.record = {**answer.records[-1], "changed": self.changed}
        return answer

    def _control(self, operation: str, on_log: _OnLog = None, **options: Any) -> Answer:
        return _call(
            self._client, _Lines(on_log), lambda client: client.control({"name": self.name}, operation, **options)
        )


def run(
    job: _Path | Mapping[str, Any],
    inventory: _Inventory = None,
    *,
    target: str | None = None,
    wait: bool = True,
    again: bool = False,
    check: bool = False,
    on_log: _OnLog = None,
    extra_vars: Mapping[str, Any] | None = None,
) -> Job:
    """Submit a job file, or a job given as a dict, unless it is active or has succeeded.

    `on_log` is called with each line of the log, and each state of a progress bar.
    A job that fails is a result, not an exception.
    """
    return _run(
        [job], _client(inventory, target, extra_vars), on_log, wait=wait, again=again, check=check, is_one=True
    )[0]


def run_all(
    jobs: _Path | Iterable[_Path | Mapping[str, Any]],
    inventory: _Inventory = None,
    *,
    target: str | None = None,
    wait: bool = True,
    again: bool = False,
    check: bool = False,
    on_log: _OnLog = None,
    extra_vars: Mapping[str, Any] | None = None,
) -> list[Job]:
    """Submit a file of several jobs, or a list of files and dicts, as one pipeline. Returns the jobs in that order.

    Without `wait`, a job that has to wait for one on another target is not submitted. It is left out, with a warning.
    """
    if isinstance(jobs, Mapping) or not isinstance(jobs, os.PathLike | Iterable):
        raise InvalidJob(f"run_all takes a path or a list of jobs, not {type(jobs).__name__}.")
    listed = [jobs] if isinstance(jobs, str | os.PathLike) else list(jobs)
    client = _client(inventory, target, extra_vars)
    return _run(listed, client, on_log, wait=wait, again=again, check=check, is_one=False) if listed else []


def _run(jobs: Sequence[Given], client: Client, on_log: _OnLog, *, check: bool, is_one: bool, **how: bool) -> list[Job]:
    for job in jobs:
        if not isinstance(job, str | os.PathLike | Mapping):
            raise InvalidJob(f"A job is a path or a dict, not {type(job).__name__}.")
    answer = _call(
        client, _Lines(on_log), lambda client: client.run(jobs, check=check, is_one=is_one, changes=(), **how)
    )
    return [_known(Job(record, client)) for record in answer.records]


def get(
    name: str,
    inventory: _Inventory = None,
    *,
    target: str | None = None,
    run: int | None = None,
    extra_vars: Mapping[str, Any] | None = None,
) -> Job:
    """Find a job's latest run, or the one with the given number."""
    client = _client(inventory, target, extra_vars)
    return Job(_call(client, None, lambda client: client.info({"name": name}, run=run)).records[-1], client)


def jobs(
    inventory: _Inventory = None, *, target: str | None = None, extra_vars: Mapping[str, Any] | None = None
) -> list[Job]:
    """List each job's latest run, and any that are active ahead of it."""
    client = _client(inventory, target, extra_vars)
    answer = client.info({})
    if answer.silences:
        raise Unreachable(answer.silences[0])
    return [Job(record, client) for record in answer.records]


def prune(
    older_than: str,
    inventory: _Inventory = None,
    *,
    name: str | None = None,
    target: str | None = None,
    purge: bool = False,
    check: bool = False,
    extra_vars: Mapping[str, Any] | None = None,
) -> list[dict[str, Any]]:
    """Remove the runs that ended longer ago than a duration such as `30d`, of one job or of all.

    Returns what was freed and what is kept, by job and host.
    """
    subject = {} if name is None else {"name": name}
    answer = _client(inventory, target, extra_vars).control(
        subject, "remove", check, older_than=older_than, purge=purge
    )
    if answer.silences:
        raise Unreachable(answer.silences[0])
    return answer.disk


def doctor(
    inventory: _Inventory = None,
    *,
    target: str | None = None,
    job: bool = False,
    timeout: float | str | None = None,
    extra_vars: Mapping[str, Any] | None = None,
) -> list[dict[str, Any]]:
    """Check the targets, and return the findings. A check that fails is a result, not an exception.

    With `job`, each target also runs a job of at most one minute, which has `timeout` to start, by default two minutes.
    """
    return _doctor.examine(_client(inventory, target, extra_vars), job, timeout)[0]


def _client(inventory: _Inventory, target: str | None, extra_vars: Mapping[str, Any] | None) -> Client:
    if isinstance(inventory, Mapping):
        raise InvalidJob("inventory: give the path of a file, or a list of paths, not a dict.")
    sources = [inventory] if isinstance(inventory, str | os.PathLike) else inventory or []
    return Client(Settings([os.fspath(source) for source in sources], [extra_vars] if extra_vars else []), target)


def _known(job: _AnyJob) -> _AnyJob:
    if job.state == "unknown":
        raise Unreachable(f"The state of {job.name} is unknown: {job.message}")
    return job


class _Warnings(Observer):
    def warning(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)


class _WholeLog(_Warnings):
    def __init__(self) -> None:
        self.parts: list[str] = []

    def log(self, text: str) -> None:
        self.parts.append(text)


class _Lines(_Warnings):
    """A progress bar draws its line anew after each carriage return. Each drawing is handed on as it comes."""

    def __init__(self, on_log: _OnLog) -> None:
        self._on_log = on_log
        self._partial = ""
        self._drawn: str | None = None  # What has been handed on of this line, if it is a progress bar.

    def log(self, text: str) -> None:
        if not self._on_log:
            return
        for piece in re.split("([\r\n])", text):
            if piece == "\n" and self._drawn is None:
                self._on_log(self._partial)
            elif piece in ("\r", "\n"):
                self._draw()
            else:
                self._partial += piece
                continue
            self._partial, self._drawn = "", "" if piece == "\r" else None
        if self._drawn is not None or len(self._partial) > _LONGEST_LINE:
            self._draw()
        if len(self._partial) > _LONGEST_LINE:
            self._partial = self._drawn = ""

    def _draw(self) -> None:
        if self._on_log and self._partial not in ("", self._drawn):
            self._drawn = self._partial
            self._on_log(self._partial)


def _call(client: Client, observer: _Warnings | None, verb: Callable[[Client], Answer]) -> Answer:
    observer = observer or _Warnings()
    answer = verb(dataclasses.replace(client, observer=observer))
    for silence in answer.silences:
        observer.warning(silence)
    return answer
