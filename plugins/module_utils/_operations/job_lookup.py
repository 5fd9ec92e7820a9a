"""Finding the job that a reading or controlling call is about."""

from __future__ import annotations

from typing import Any, Callable, cast

from .._backends.base import Backend
from .._job import states
from .._job.errors import Conflict
from .._job.messages import (
    CANCEL,
    PRUNE,
    REMOVE,
    STORED,
    ControlReply,
    JobRequest,
    RecordReply,
    Reply,
    Request,
    StoredReply,
)
from .._store import project
from .._store.store import Run, Store, StoredJob
from . import aliases
from .settle import settle

# An operation's function. It is found by the name in a request, so only its own signature says what it takes.
Handler = Callable[[Backend, Store, Any], Any]


def carry_out(handler: Handler, backend: Backend, store: Store, request: Request) -> Reply:
    for name, own in request.get("projects", {}).items():
        runs = aliases.latest_first(backend, store.job(request["target_folder"], name))
        project.guard(name, own, [project.owner_of(runs)])
    if request.get("is_only_host") and request["operation"] != PRUNE.name:
        return _under_any_name(handler, backend, store, cast(JobRequest, request))
    reply: Reply = handler(backend, store, request)
    return reply


def _under_any_name(handler: Handler, backend: Backend, store: Store, request: JobRequest) -> Reply:
    job = store.job(request["target_folder"], request["name"])
    if request["operation"] in (CANCEL.name, REMOVE.name):
        return _under_each_name(handler, backend, job, request)
    run = _chosen_run(backend, job, request.get("run"))
    folder = (run.job if run else job).target_folder
    reply: RecordReply = handler(backend, store, {**request, "target_folder": folder})
    if run and folder != job.target_folder:
        reply["record"] = aliases.as_known_here(reply["record"], run, request["host"])
        if request["operation"] == STORED.name:
            stored = cast(StoredReply, reply)
            if len(stored["members"]) == 1:
                stored["members"] = [request["host"]]
    return reply


def _chosen_run(backend: Backend, job: StoredJob, number: int | None) -> Run | None:
    """The run of that number, or else the latest."""
    numbered = (run for run in aliases.latest_first(backend, job) if number in (None, run.number))
    return next(numbered, None) or next(aliases.latest_first(backend, job), None)


def _under_each_name(handler: Handler, backend: Backend, job: StoredJob, request: JobRequest) -> ControlReply:
    def under(folder: str) -> ControlReply:
        reply: ControlReply = handler(backend, job.store, {**request, "target_folder": folder})
        return reply

    others = aliases.runs_under_other_names(backend, job)
    runs = aliases.in_order(job.runs(), others) if others else []
    if not runs:
        return under(job.target_folder)
    active = [each for each in settle(backend, runs) if each["state"] not in states.FINAL]
    if active and request["operation"] == REMOVE.name:
        raise Conflict(f"{job.name} is {active[-1]['state']} (run {active[-1]['run_number']}). Cancel it first.")
    # The latest goes first, or the end of one would start the next.
    replies = list(map(under, dict.fromkeys(run.job.target_folder for run in reversed(runs))))
    return _merged(replies[::-1])


def _merged(replies: list[ControlReply]) -> ControlReply:
    records = [record for reply in replies for record in reply["records"]]
    changed = [record for record in records if record["changed"]]
    return {"records": changed or records[-1:], "disk": [row for reply in replies for row in reply.get("disk", ())]}
