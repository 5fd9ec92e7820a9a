"""Finding the job that a reading or controlling call is about."""

from __future__ import annotations

from typing import Any, Callable

from .._backends.base import Backend
from .._job import states
from .._job.errors import Conflict
from .._store import project
from .._store.store import Run, Store, StoredJob
from . import aliases
from .settle import settle

Operation = Callable[[Backend, Store, "dict[str, Any]"], "dict[str, Any]"]


def carry_out(operation: Operation, backend: Backend, store: Store, request: dict[str, Any]) -> dict[str, Any]:
    """`projects` has, by name, the project of each job that was given as a file.

    With `is_only_host`, nobody else is asked, so this call answers for the host's other names too.
    """
    for name, own in request.get("projects", {}).items():
        runs = aliases.latest_first(backend, store.job(request["target_folder"], name))
        project.guard(name, own, [project.owner_of(runs)])
    if not (request.get("is_only_host") and request.get("name")) or request["operation"] == "prune":
        return operation(backend, store, request)
    job = store.job(request["target_folder"], request["name"])
    if request["operation"] in ("cancel", "remove"):
        return _under_each_name(operation, backend, job, request)
    run = _chosen_run(backend, job, request.get("run"))
    if run is None or run.job.target_folder == job.target_folder:
        return operation(backend, store, request)
    reply = operation(backend, store, {**request, "target_folder": run.job.target_folder})
    reply["record"] = aliases.as_known_here(reply["record"], run, request["host"])
    return {**reply, "members": [request["host"]]} if len(reply.get("members", ())) == 1 else reply


def _chosen_run(backend: Backend, job: StoredJob, number: int | None) -> Run | None:
    """The run of that number, or else the latest."""
    numbered = (run for run in aliases.latest_first(backend, job) if number in (None, run.number))
    return next(numbered, None) or next(aliases.latest_first(backend, job), None)


def _under_each_name(operation: Operation, backend: Backend, job: StoredJob, request: dict[str, Any]) -> dict[str, Any]:
    others = aliases.runs_under_other_names(backend, job)
    runs = aliases.in_order(job.runs(), others) if others else []
    if not runs:
        return operation(backend, job.store, request)
    active = [each for each in settle(backend, runs) if each["state"] not in states.FINAL]
    if active and request["operation"] == "remove":
        raise Conflict(f"{job.name} is {active[-1]['state']} (run {active[-1]['run_number']}). Cancel it first.")
    # The latest goes first, or the end of one would start the next.
    folders = dict.fromkeys(run.job.target_folder for run in reversed(runs))
    replies = [operation(backend, job.store, {**request, "target_folder": folder}) for folder in folders]
    return _merged(replies[::-1])


def _merged(replies: list[dict[str, Any]]) -> dict[str, Any]:
    records = [record for reply in replies for record in reply["records"]]
    changed = [record for record in records if record["changed"]]
    return {"records": changed or records[-1:], "disk": [row for reply in replies for row in reply.get("disk", ())]}
