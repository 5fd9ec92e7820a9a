"""One module call that carries out an operation for many jobs."""

from __future__ import annotations

from typing import Any, Callable

from .._job import after
from .._job.errors import JobError
from .payload import SnapshotNeeded

EXPECTED = (SnapshotNeeded, JobError, OSError)


def as_reply(error: Exception, host: str) -> dict[str, Any]:
    if isinstance(error, SnapshotNeeded):
        return {"needs_snapshot": True}
    if isinstance(error, JobError):
        return {"error": {"kind": error.kind, "message": str(error)}}
    return {"error": {"kind": JobError.kind, "message": f"On {host}: {error}"}}


def answer_each(operation: Callable[[dict[str, Any]], dict[str, Any]], request: dict[str, Any]) -> dict[str, Any]:
    """`each` holds, by job, what its request adds to the common one. An error is the reply for that job alone.

    A job's `behind` names jobs before it in this call, whose runs it comes after. If one of them got no run, the job is
    passed over.
    """
    replies: dict[str, dict[str, Any]] = {}
    for name, own in request["each"].items():
        records = {other: replies[other].get("record") for other in own.get("behind", ())}
        bound = {other: after.binding(record, is_here=True) for other, record in records.items() if record}
        if len(bound) < len(records):
            replies[name] = {"passed_over": True}
            continue
        archive = request.get("archives", {}).get(own.get("snapshot"))
        try:
            replies[name] = operation(
                {**request, **own, "after": {**own.get("after", {}), **bound}, "archive": archive}
            )
        except EXPECTED as error:
            replies[name] = as_reply(error, request["host"])
    return {"replies": replies}
