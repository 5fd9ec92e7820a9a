"""The engine's verbs, as the driver and the playbooks ask for them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NotRequired, TypedDict, cast

from ...module_utils._job.errors import InvalidJob, NoSuchJob
from ...module_utils._job.fields import NAME
from ...module_utils._job.kinds import within
from ...module_utils._job.types import Record
from ...module_utils._programs.registry import fetched_outputs
from .._jobfile import loading
from .._jobfile.loading import Listed, LoadedJob
from .._jobfile.order import predecessors_first
from .._jobfile.project import with_project
from . import controlling, launch, reading
from .access import ACCESS_OPTIONS, access
from .batches import BatchOptions, submit_batch
from .collecting import CollectOptions, collect
from .doctor.detection import detect
from .doctor.examination import DOCTOR_OPTIONS, examine
from .fetching import Fetch
from .looking import Search, Subject
from .options import ControlOptions, InfoOptions, checked_options, control_options, info_options, submit_options
from .play import Call, Play, Result
from .report import Report
from .targets import hosts_in_play
from .watching import watch


class Request(TypedDict):
    """It is about the jobs of `file` or `jobs`, about the job called `name`, or with none of them about all."""

    verb: Literal["run", "submit_batch", "collect", "list", "watch", "info", "control", "access", "doctor", "detect"]
    folder: str  # Where relative paths start.
    check: bool
    target: str | None
    options: dict[str, Any]  # As the modules take them.
    file: NotRequired[str]
    jobs: NotRequired[Listed]
    name: NotRequired[str]


@dataclass(frozen=True)
class PreparedCall:
    play: Play
    hosts: list[str]
    subjects: list[Subject]
    is_check: bool
    act: Callable[[Call], Result]

    def __call__(self, report: Report) -> Result:
        if len(self.subjects) > 1:
            report.several([subject.name for subject in self.subjects])
        return self.act(Call(self.play, self.hosts, report, self.is_check))

    def targeted_hosts(self) -> list[str]:
        targets = [subject.target for subject in self.subjects] or [None]
        targeted = {host for target in targets for host in hosts_in_play(target, self.play.groups, self.hosts)}
        return [host for host in self.hosts if host in targeted]


def prepare(request: Request, play: Play) -> PreparedCall:
    """Read the request's jobs, which only the main thread may do. Any thread can make the call that is returned."""
    verb, target, options = request["verb"], request["target"] or None, dict(request["options"])
    # A retry applies its settings to the stored job, and not to the file.
    settings = (options.pop("set", None) or []) if verb == "run" else []
    jobs, subjects = [], []
    if "file" in request or "jobs" in request:
        source = request["file"] if "file" in request else request["jobs"]
        is_launching = verb in ("run", "submit_batch")
        loaded = loading.load(source, request["folder"], play.render, settings, target, is_launching)
        jobs = list(map(with_project, loaded))
        subjects = list(map(launch.subject_of, jobs))
    elif "name" in request:
        subjects = [Subject(within("name", NAME.check, request["name"]), target)]
    hosts = play.hosts or play.chooser().hosts([job["spec"] for job in jobs], target)
    act: Callable[[Call], Result]
    if verb == "run":
        act = partial(launch.run, jobs=jobs, **submit_options(options))
    elif verb == "submit_batch":
        act = partial(submit_batch, job=jobs[0], options=cast(BatchOptions, options))
    elif verb == "collect":
        act = partial(collect, options=cast(CollectOptions, options))
    elif verb == "list":
        act = partial(reading.list_jobs, with_gpus=True)
    elif verb == "watch":
        act = watch
    elif verb == "info":
        act = partial(info, subjects=subjects, jobs=jobs, options=info_options(options, request["folder"]))
    elif verb == "detect":
        act = detect
    elif verb == "access":
        act = partial(access, subjects=subjects, options=checked_options(options, ACCESS_OPTIONS))
    elif verb == "doctor":
        act = partial(examine, is_group=target is not None, **checked_options(options, DOCTOR_OPTIONS))
    else:
        act = partial(control, subjects=subjects, jobs=jobs, options=control_options(options))
    return PreparedCall(play, hosts, subjects, request["check"], act)


def info(call: Call, subjects: list[Subject], jobs: list[LoadedJob], options: InfoOptions) -> Result:
    if not subjects:
        return reading.list_jobs(call)
    if "dest" in options and len(jobs) > 1 and not any(_outputs_of(job, options) for job in jobs):
        raise InvalidJob("None of the file's jobs has outputs. Add them, and fetch again.")
    reader = reading.Reading(call, subjects, options)
    records = reader.read()
    result = Result([record for own in records.values() for record in own], is_about_one_job=len(subjects) == 1)
    if "dest" in options:
        result.changed = _fetch(call, reader.searches, jobs, options, result.records[-1] if "best" in options else None)
    for host, own in records.items():
        call.report.records(own, host)
    return result


def _outputs_of(job: LoadedJob, options: InfoOptions) -> list[str]:
    return options.get("outputs") or fetched_outputs(job["spec"])


def _fetch(
    call: Call, searches: list[Search], jobs: list[LoadedJob], options: InfoOptions, best: Record | None
) -> bool:
    def fetch(search: Search, outputs: list[str] | None) -> bool:
        # The other holders have the outputs of earlier runs.
        holders = search.holders() if "run" in options else search.members_of_latest()
        return Fetch(call, search, options, outputs, best).run(search.reader(), holders)

    if len(searches) == 1:
        return fetch(searches[0], options.get("outputs") or (jobs[0]["spec"].get("outputs") if jobs else None))
    has_changed = False
    for search, job in zip(searches, jobs, strict=True):
        if _outputs_of(job, options):
            with contextlib.suppress(NoSuchJob):
                has_changed |= fetch(search, _outputs_of(job, options))
    return has_changed


def control(call: Call, subjects: list[Subject], jobs: list[LoadedJob], options: ControlOptions) -> Result:
    reading.refuse_options_of_one_job(subjects, options)
    if "older_than" in options:
        return controlling.prune(call, subjects, options)
    if not subjects:
        raise InvalidJob("name: is required. Only a removal with older_than can be about every job.")
    if options["operation"] == "retry":
        return controlling.retry(call, subjects, jobs, options)
    if jobs:
        by_name = {subject.name: subject for subject in subjects}
        in_order = predecessors_first({job["spec"]["name"]: job["spec"] for job in jobs})
        subjects = [by_name[name] for name in reversed(in_order)]
    return controlling.cancel_or_remove(call, subjects, options)
