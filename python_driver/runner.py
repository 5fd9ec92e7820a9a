"""Run jobs from Python.

from jobyard import runner

job = runner.run("job.yml", inventory="inventory.yml")
if job.ok:
    job.fetch("results")
"""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from ansible_collections.jobyard.core.plugins.module_utils._job.messages import DiskRow
from ansible_collections.jobyard.core.plugins.module_utils._job.types import Record

from . import _report
from ._ansible import Settings
from ._channel import Channel
from ._client import Answer, Client, Finding, Given, Observer
from ._errors import Conflict, InvalidJob, JobyardError, Unreachable
from ._observers import Lines, OnLog, Warnings, WholeLog

__all__ = [
    "Conflict",
    "InvalidJob",
    "Job",
    "JobyardError",
    "Session",
    "Unreachable",
    "connect",
    "doctor",
    "get",
    "jobs",
    "prune",
    "run",
    "run_all",
]

_Path = str | os.PathLike[str]
Inventory = _Path | Sequence[_Path] | None
_Point = str | Mapping[str, object] | None
_Variables = Mapping[str, object] | None
_AnyJob = TypeVar("_AnyJob", bound="Job")


class Job:
    """One run of a job. Every key of its record is an attribute, as it was at the last call."""

    def __init__(self, record: Record, client: Client) -> None:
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

    def wait(self, timeout: float | None = None, *, on_log: OnLog = None) -> Self:
        """Return when the run has ended, however it ended. After `timeout` seconds, raise TimeoutError."""
        self._info(Lines(on_log), wait=True, timeout=timeout, logs=on_log is not None)
        return _known(self)

    def logs(
        self, *, attempt: int | None = None, rank: int | None = None, point: _Point = None, tail: int | None = None
    ) -> str:
        """Return the log so far, or its last `tail` lines, of the latest attempt unless another is named."""
        observer = WholeLog()
        self._info(observer, logs=True, attempt=attempt, rank=rank, point=point, tail=tail)
        return "".join(observer.parts)

    def fetch(
        self,
        folder: _Path = ".",
        *,
        point: _Point = None,
        outputs: str | Sequence[str] | None = None,
        best: str | None = None,
    ) -> Path:
        """Copy the run's outputs, or what the globs in `outputs` match, into `folder/NAME`, and return that path.

        With `best`, such as "loss" for the lowest or "-accuracy" for the highest, copy only that point's files,
        and return its folder.
        """
        dest, globs = Path(os.path.expanduser(folder)).absolute(), [outputs] if isinstance(outputs, str) else outputs
        answer = self._info(dest=dest, point=point, outputs=globs, best=best)
        assert answer.folder is not None
        return answer.folder

    def report(self, format: str = "table", *, point: _Point = None, sort: str | None = None) -> str:
        """Return the run's metrics and what it has used, as a `table`, or as `markdown`, `csv`, `json` or `html`."""
        _report.check_format(format)
        return _report.written(self._info(timelines=format == "html", point=point, sort=sort).records[-1], format, sort)

    def cancel(self, *, force: bool = False) -> Self:
        """End every active run of the job, and wait until they are gone."""
        for record in self._control("cancel", force=force).records:
            if record["run_number"] == self.run_number:
                self.record = record
                return self
        return self.refresh()

    def retry(self, *, wait: bool = True, on_log: OnLog = None) -> "Job":
        """Run the stored job again unless it has succeeded, and return the new run."""
        job = Job(self._control("retry", on_log, wait=wait, run=self.run_number).records[-1], self._client)
        return _known(job) if wait else job

    def remove(self, *, purge: bool = False) -> None:
        """Delete the job's records and logs, and with `purge` its JOB_DIRs."""
        self._control("remove", purge=purge)

    def _info(self, observer: Warnings | None = None, timeout: float | None = None, **options: object) -> Answer:
        options["run"] = self.run_number
        answer = _call(self._client, observer, lambda client: client.info({"name": self.name}, timeout, **options))
        if all(options.get(each) is None for each in ("point", "sort", "best")):  # These change its points.
            self.record = {**answer.records[-1], "changed": self.changed}
        return answer

    def _control(self, operation: str, on_log: OnLog = None, **options: object) -> Answer:
        return _call(
            self._client, Lines(on_log), lambda client: client.control({"name": self.name}, operation, False, **options)
        )


class Session:
    """This module's functions, over one playbook and one connection to each host. Any thread may call them."""

    def __init__(self, inventory: Inventory, extra_vars: _Variables, is_open: bool) -> None:
        """Not for users: a session comes from `connect`. In one that is not open, each call has its own playbook."""
        self._channel = Channel(settings_of(inventory, extra_vars))
        if is_open:
            try:
                self._channel.open()
                self._channel.wait_until_ready()
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the playbook and its connections. The jobs go on, and their handles keep working."""
        self._channel.close()

    def run(
        self,
        job: _Path | Mapping[str, object],
        *,
        target: str | None = None,
        wait: bool = True,
        again: bool = False,
        check: bool = False,
        on_log: OnLog = None,
        extra_vars: _Variables = None,
    ) -> Job:
        client = self._client(target, extra_vars)
        return _run([job], client, on_log, is_one=True, wait=wait, again=again, check=check)[0]

    def run_all(
        self,
        jobs: _Path | Iterable[_Path | Mapping[str, object]],
        *,
        target: str | None = None,
        wait: bool = True,
        again: bool = False,
        check: bool = False,
        on_log: OnLog = None,
        extra_vars: _Variables = None,
    ) -> list[Job]:
        if isinstance(jobs, Mapping) or not isinstance(jobs, os.PathLike | Iterable):
            raise InvalidJob(f"run_all takes a path or a list of jobs, not {type(jobs).__name__}.")
        listed: list[Given] = [jobs] if isinstance(jobs, str | os.PathLike) else list(jobs)
        if not listed:
            return []
        return _run(listed, self._client(target, extra_vars), on_log, is_one=False, wait=wait, again=again, check=check)

    def get(
        self, name: str, *, target: str | None = None, run: int | None = None, extra_vars: _Variables = None
    ) -> Job:
        _check_text("name", name)
        client = self._client(target, extra_vars)
        return Job(_call(client, None, lambda client: client.info({"name": name}, run=run)).records[-1], client)

    def jobs(self, *, target: str | None = None, extra_vars: _Variables = None) -> list[Job]:
        client = self._client(target, extra_vars)
        return [Job(record, client) for record in _complete(client.info({})).records]

    def prune(
        self,
        older_than: str,
        *,
        name: str | None = None,
        target: str | None = None,
        purge: bool = False,
        check: bool = False,
        extra_vars: _Variables = None,
    ) -> list[DiskRow]:
        _check_text("name", name)
        subject = {} if name is None else {"name": name}
        client = self._client(target, extra_vars)
        return _complete(client.control(subject, "remove", check, older_than=older_than, purge=purge)).disk

    def doctor(
        self,
        *,
        target: str | None = None,
        job: bool = False,
        timeout: float | str | None = None,
        extra_vars: _Variables = None,
    ) -> list[Finding]:
        return self._client(target, extra_vars).doctor(job, timeout).findings

    def _client(self, target: str | None, extra_vars: _Variables) -> Client:
        _check_text("target", target)
        if not extra_vars:
            return Client(self._channel, target)
        # Ansible takes its variables at its start, so further ones need a playbook of their own.
        settings = self._channel.settings
        settings = dataclasses.replace(settings, extra_vars=[*settings.extra_vars, dict(extra_vars)])
        return Client(Channel(settings), target)


def connect(inventory: Inventory = None, *, extra_vars: _Variables = None) -> Session:
    """Start Ansible once, for many calls. The session lasts until it is closed, or Python ends."""
    return Session(inventory, extra_vars, is_open=True)


def run(
    job: _Path | Mapping[str, object],
    inventory: Inventory = None,
    *,
    target: str | None = None,
    wait: bool = True,
    again: bool = False,
    check: bool = False,
    on_log: OnLog = None,
    extra_vars: _Variables = None,
) -> Job:
    """Submit a job file, or a job given as a dict, unless it is active or has succeeded.

    `on_log` is called with each line of the log, and each state of a progress bar.
    A job that fails is a result, not an exception.
    """
    session = Session(inventory, extra_vars, is_open=False)
    return session.run(job, target=target, wait=wait, again=again, check=check, on_log=on_log)


def run_all(
    jobs: _Path | Iterable[_Path | Mapping[str, object]],
    inventory: Inventory = None,
    *,
    target: str | None = None,
    wait: bool = True,
    again: bool = False,
    check: bool = False,
    on_log: OnLog = None,
    extra_vars: _Variables = None,
) -> list[Job]:
    """Submit a file of several jobs, or a list of files and dicts, as one pipeline. Returns the jobs in that order.

    Without `wait`, a job that has to wait for one on another target is not submitted. It is left out, with a warning.
    """
    session = Session(inventory, extra_vars, is_open=False)
    return session.run_all(jobs, target=target, wait=wait, again=again, check=check, on_log=on_log)


def get(
    name: str,
    inventory: Inventory = None,
    *,
    target: str | None = None,
    run: int | None = None,
    extra_vars: _Variables = None,
) -> Job:
    """Find a job's latest run, or the one with the given number."""
    return Session(inventory, extra_vars, is_open=False).get(name, target=target, run=run)


def jobs(inventory: Inventory = None, *, target: str | None = None, extra_vars: _Variables = None) -> list[Job]:
    """List each job's latest run, and any that are active ahead of it."""
    return Session(inventory, extra_vars, is_open=False).jobs(target=target)


def prune(
    older_than: str,
    inventory: Inventory = None,
    *,
    name: str | None = None,
    target: str | None = None,
    purge: bool = False,
    check: bool = False,
    extra_vars: _Variables = None,
) -> list[DiskRow]:
    """Remove the runs that ended longer ago than a duration such as `30d`, of one job or of all.

    Returns what was freed and what is kept, by job and host.
    """
    session = Session(inventory, extra_vars, is_open=False)
    return session.prune(older_than, name=name, target=target, purge=purge, check=check)


def doctor(
    inventory: Inventory = None,
    *,
    target: str | None = None,
    job: bool = False,
    timeout: float | str | None = None,
    extra_vars: _Variables = None,
) -> list[Finding]:
    """Check the targets, and return the findings. A check that fails is a result, not an exception.

    With `job`, each target also runs a job of at most one minute, which has `timeout` to start, by default two minutes.
    """
    return Session(inventory, extra_vars, is_open=False).doctor(target=target, job=job, timeout=timeout)


def settings_of(inventory: Inventory, extra_vars: _Variables) -> Settings:
    """Not for users."""
    if isinstance(inventory, Mapping):
        raise InvalidJob("inventory: give the path of a file, or a list of paths, not a dict.")
    sources = [inventory] if isinstance(inventory, str | os.PathLike) else inventory or []
    return Settings([os.fspath(source) for source in sources], [dict(extra_vars)] if extra_vars else [])


def _run(
    jobs: Sequence[Given], client: Client, on_log: OnLog, *, is_one: bool, wait: bool, again: bool, check: bool
) -> list[Job]:
    for job in jobs:
        if not isinstance(job, str | os.PathLike | Mapping):
            raise InvalidJob(f"A job is a path or a dict, not {type(job).__name__}.")
    answer = _call(client, Lines(on_log), lambda client: client.run_listed(jobs, is_one, check, wait=wait, again=again))
    return [_known(Job(record, client)) for record in answer.records]


def _check_text(argument: str, value: object) -> None:
    if not isinstance(value, str | int | None):  # A name may be all digits.
        raise InvalidJob(f"{argument}: give one name as text, not a {type(value).__name__}.")


def _complete(answer: Answer) -> Answer:
    if answer.silences:
        raise Unreachable(answer.silences[0])
    return answer


def _known(job: _AnyJob) -> _AnyJob:
    if job.state == "unknown":
        raise Unreachable(f"The state of {job.name} is unknown: {job.message}")
    return job


def _call(client: Client, observer: Warnings | None, verb: Callable[[Client], Answer]) -> Answer:
    observer = observer or Warnings()
    answer = verb(dataclasses.replace(client, observer=observer))
    for silence in answer.silences:
        observer.warning(silence)
    return answer
