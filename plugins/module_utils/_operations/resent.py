"""The controller sends a request again if it got no answer. That starts no second run, even with `again`."""

from __future__ import annotations

from .._job.messages import SubmitRequest
from .._job.states import FINAL
from .._job.types import Record
from .._store.record import may_have_worked
from .._store.store import Run


def is_answered_by(run: Run, record: Record, request: SubmitRequest) -> bool:
    """Whether an earlier try of this request has made the run, and has sent it off."""
    return _is_of(run, request) and _was_sent(run, record)


def has_rival_run_it(runs: list[tuple[Run, Record]], request: SubmitRequest) -> bool:
    """Whether this request's first try was killed, and a submit without `again` has sent the same job since."""
    own = None
    for run, record in runs:
        if _is_of(run, request):
            own = run
        elif own and (run.intent.get("is_again") or run.intent["fingerprint"] != own.intent["fingerprint"]):
            own = None  # That run was asked for in its own right, and later ones follow from it.
        elif own and _was_sent(run, record):
            return True
    return False


def _is_of(run: Run, request: SubmitRequest) -> bool:
    return bool(request.get("launch") and run.intent["launch"] == request["launch"])


def _was_sent(run: Run, record: Record) -> bool:
    if run.has("receipt") or run.has("holder"):
        return True
    # A run can end before it has a receipt. Only one that was lost before it started needs another try.
    return record["state"] in FINAL and (record["reason"] != "lost" or may_have_worked(record))
