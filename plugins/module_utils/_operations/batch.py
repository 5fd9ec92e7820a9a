"""Answering one call of the controller, which may be for many jobs."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

from .._backends.base import Backend
from .._job.errors import JobError, SnapshotNeeded
from .._store import after, disk_reserve
from .._store.store import Store
from .job_lookup import Operation as Operation
from .job_lookup import carry_out

_ON_FULL_DISK = (
    ". There, a disk or a quota is full; `jobyard remove` frees what old jobs take."
    " If it is the number of files that is at its limit, delete a few by hand first."
)
_EXPECTED = (SnapshotNeeded, JobError, OSError)


def answer(operation: Operation, backend_class: type[Backend], request: dict[str, Any]) -> dict[str, Any]:
    try:
        store = Store(request["site"].get("home"))
        backend_class.prepare_site(store, request)
        backend = backend_class(request["site"])
        request["target_folder"] = backend.target_folder(request["host"])
        bound = partial(carry_out, operation, backend, store)
        reply = _answer_each(bound, request) if "each" in request else bound(request)
    except _EXPECTED as error:
        reply = error_reply(error, request["host"])
    return reply


def error_reply(error: Exception, host: str) -> dict[str, Any]:
    if isinstance(error, SnapshotNeeded):
        return {"needs_snapshot": True}
    if isinstance(error, JobError):
        return {"error": {"kind": error.kind, "message": str(error)}}
    advice = _ON_FULL_DISK if disk_reserve.is_out_of_space(error) else ""
    return {"error": {"kind": JobError.kind, "message": f"On {host}: {error}{advice}"}}


def _answer_each(operation: Callable[[dict[str, Any]], dict[str, Any]], request: dict[str, Any]) -> dict[str, Any]:
    """`each` holds, by job, what its request adds to the common one. An error is the reply for that job alone.

    A job's `behind` names jobs before it in this call, whose runs it comes after. If one of them got no run, the job is
    passed over.
    """
    replies: dict[str, dict[str, Any]] = {}
    for name, own in request["each"].items():
        records = {other: replies[other].get("record") for other in own.get("behind", ())}
        bound = {other: after.reference_to(record, is_here=True) for other, record in records.items() if record}
        if len(bound) < len(records):
            replies[name] = {"passed_over": True}
            continue
        archive = request.get("archives", {}).get(own.get("snapshot"))
        try:
            replies[name] = operation(
                {**request, **own, "after": {**own.get("after", {}), **bound}, "archive": archive}
            )
        except _EXPECTED as error:
            replies[name] = error_reply(error, request["host"])
    return {"replies": replies}
