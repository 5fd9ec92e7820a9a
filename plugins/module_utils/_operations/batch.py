"""Answering one call of the controller, which may be for many jobs."""

from __future__ import annotations

import contextlib
from functools import partial
from typing import Callable, cast

from .._backends.base import Backend
from .._job.errors import EnvironmentNeeded, JobError, OtherFiles, SnapshotNeeded
from .._job.messages import Reply, Request, StartRequest, Ticket
from .._store import after, disk_reserve
from .._store.store import Store
from .job_lookup import Handler, carry_out

_ON_FULL_DISK = (
    ". There, a disk or a quota is full; `jobyard remove` frees what old jobs take."
    " If it is the number of files that is at its limit, delete a few by hand first."
)
_EXPECTED = (EnvironmentNeeded, SnapshotNeeded, JobError, OSError)


def answer(handler: Handler, backend_class: type[Backend], request: Request) -> Reply:
    try:
        store = Store(request["site"].get("home"))
        backend_class.prepare_site(store, request)
        backend = backend_class(request["site"])
        request["target_folder"] = backend.target_folder(request["host"])
        bound = partial(carry_out, handler, backend, store)
        with contextlib.closing(backend):
            reply = _answer_each(bound, request) if "each" in request else bound(request)
    except _EXPECTED as error:
        reply = error_reply(error, request["host"])
    return reply


def error_reply(error: Exception, host: str) -> Reply:
    if isinstance(error, SnapshotNeeded):
        return {"needs_snapshot": True}
    if isinstance(error, EnvironmentNeeded):
        return {"needs_environment": error.pinned}
    if isinstance(error, OtherFiles):
        return {"error": {"kind": error.kind, "message": str(error)}, "active_snapshot": error.snapshot}
    if isinstance(error, JobError):
        return {"error": {"kind": error.kind, "message": str(error)}}
    advice = _ON_FULL_DISK if disk_reserve.is_out_of_space(error) else ""
    return {"error": {"kind": JobError.kind, "message": f"On {host}: {error}{advice}"}}


def _answer_each(answer_one: Callable[[Request], Reply], request: Request) -> Reply:
    """An error is the reply for its job alone. A job is passed over if one that it is `behind` has got no run."""
    replies: dict[str, Reply] = {}
    for name, own in request["each"].items():
        # Only a request that starts a run has the keys that are read here.
        whole = cast(StartRequest, {**request, **own})
        records = {other: cast(Ticket, replies.get(other, {})).get("record") for other in whole.get("behind", ())}
        bound = {other: after.reference_to(record, is_here=True) for other, record in records.items() if record}
        if len(bound) < len(records):
            replies[name] = {"passed_over": True}
            continue
        whole["after"] = {**whole.get("after", {}), **bound}
        whole["archive"] = request.get("archives", {}).get(whole.get("snapshot") or "")
        try:
            replies[name] = answer_one(whole)
        except _EXPECTED as error:
            replies[name] = error_reply(error, request["host"])
    return {"replies": replies}
