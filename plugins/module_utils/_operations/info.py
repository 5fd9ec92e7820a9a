"""Reading records, and listing a run's outputs."""

from __future__ import annotations

from typing import NamedTuple

from .._backends.base import Backend
from .._job import states
from .._job.errors import InvalidJob, NoSuchJob
from .._job.messages import (
    AllJobsReply,
    AllJobsRequest,
    GpusReply,
    GpusRequest,
    JobRequest,
    ListedFile,
    OneJobReply,
    OneJobRequest,
    OutputsReply,
    OutputsRequest,
)
from .._job.types import Record
from .._programs.registry import fetched_outputs
from .._store.outputs import matching, of_run
from .._store.record import add_timelines, counts
from .._store.store import Run, Store, StoredJob
from . import aliases
from .settle import current_runs, settle


def known_job(backend: Backend, store: Store, request: JobRequest) -> tuple[StoredJob, list[Record]]:
    """The job, and the records of its latest run and of any that are active ahead of it."""
    job = store.job(request["target_folder"], request["name"])
    records = settle(backend, current_runs(job))
    if not records:
        raise NoSuchJob(f'There is no job "{job.name}" on {request["host"]}.')
    return job, records


def chosen_record(backend: Backend, job: StoredJob, latest: Record, number: int | None) -> Record:
    if number is None or number == latest["run_number"]:
        return latest
    run = job.run(number)
    if not (run.has("intent") and counts(run)):
        raise NoSuchJob(f"{job.name} has no run {number}. Its latest is run {latest['run_number']}.")
    return settle(backend, [run])[0]


def one_job(backend: Backend, store: Store, request: OneJobRequest) -> OneJobReply:
    job, records = known_job(backend, store, request)
    record = chosen_record(backend, job, records[-1], request.get("run"))
    ahead = [each for each in records[:-1] if each["state"] not in states.FINAL and not request.get("run")]
    run = job.run(record["run_number"])
    if request.get("timelines") and record["key"]:  # Without a key, its intent cannot be read.
        add_timelines(run, record)
    return {"record": record, "ahead": ahead, "run_path": str(run.path)}


def all_jobs(backend: Backend, store: Store, request: AllJobsRequest) -> AllJobsReply:
    runs = [run for job in store.jobs(request["target_folder"]) for run in current_runs(job)]
    if request.get("is_watching"):
        backend = type(backend)(backend.site, is_following=True)
    reply: AllJobsReply = {"records": settle(backend, runs)}
    gpus = backend.gpus(runs) if request.get("with_gpus") else None
    return {**reply, "gpus": gpus} if gpus else reply


def gpus_for_job(backend: Backend, store: Store, request: GpusRequest) -> GpusReply:
    return backend.gpus_for_job(request["host"], request["env"])


def outputs(backend: Backend, store: Store, request: OutputsRequest) -> OutputsReply:
    record = one_job(backend, store, request)["record"]
    run = store.job(request["target_folder"], request["name"]).run(record["run_number"])
    intent = run.intent
    reply: OutputsReply = {"record": record, "base_fingerprint": run.base_fingerprint}
    patterns = request["outputs"] or fetched_outputs(intent["spec"])
    if not patterns:
        name = intent["name"]
        raise InvalidJob(f"{name} has no outputs. Name the files to fetch, as in `jobyard fetch {name} '*.json'`.")
    all_runs = aliases.all_runs(backend, run.job)
    if not run.matrix:
        listings = [_listed(backend, run, all_runs, patterns, "")]
    elif "points" not in request:  # Only the leader knows which of them are on this host.
        return reply
    else:
        listings = []
        runs = {number: run.job.run(number) for number in {number for _, number, _ in request["points"]}}
        for folder, number, params in request["points"]:
            matrix = runs[number].matrix
            point = runs[number].one_task((matrix.index_of(params) if matrix else None) or 0)
            listings.append(_listed(backend, point.origin(), all_runs, patterns, folder))
    return {
        **reply,
        "files": [file for each in listings for file in each.files],
        "left_out": {name: why for each in listings for name, why in each.left_out.items()},
        "unmatched": [pattern for pattern in patterns if all(pattern in each.unmatched for each in listings)],
    }


class _Listing(NamedTuple):
    files: list[ListedFile]
    left_out: dict[str, str]
    unmatched: list[str]


def _listed(backend: Backend, run: Run, runs: list[Run], patterns: list[str], point: str) -> _Listing:
    root, prefix = backend.gather_outputs(run).resolve(), f"{point}/" if point else ""
    # From scratch space, only the run's own files have been saved.
    found = matching(root, patterns) if run.intent.get("is_scratch") else of_run(run, root, patterns, runs)
    files: list[ListedFile] = [
        {**file, "name": prefix + file["name"], "path": str(root / file["name"]), "point": point}
        for file in found.files
    ]
    return _Listing(files, {prefix + name: why for name, why in found.left_out.items()}, found.unmatched)
