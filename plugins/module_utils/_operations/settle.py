"""Finding out where runs stand, and writing the outcome of those that ended without one."""

from __future__ import annotations

import contextlib
import time
from typing import Any

from .._backends.base import Backend
from .._job import processes, states
from .._job.errors import Unreachable
from .._job.record import counts, record_of
from .._job.store import Job, Run

# How long a submit by another machine, whose processes cannot be seen, counts as still under way.
_SUBMIT_PATIENCE = 300


def settle(backend: Backend, runs: list[Run]) -> list[dict[str, Any]]:
    """Return the runs' records, with one question to the back end for all of them."""
    statuses: dict[Run, dict[str, Any] | None] = {}
    submitted = []
    for run in runs:
        try:
            if not run.has("outcome") and _has_receipt(backend, run):
                submitted.append(run)
        except Unreachable as error:
            statuses[run] = {"state": "unknown", "message": str(error)}
    for run, status in zip(submitted, backend.poll(submitted) if submitted else []):
        statuses[run] = status
        if status and status["state"] in states.FINAL:
            # If the disk is full, the status still shows, and is written the next time.
            with contextlib.suppress(OSError):
                run.finish(_best_known(run, status))
    return [record_of(run, statuses.get(run)) for run in runs]


def history(backend: Backend, job: Job) -> list[dict[str, Any]]:
    runs = job.runs()
    return [record for run, record in zip(runs, settle(backend, runs)) if counts(run)]


def is_being_submitted(run: Run) -> bool:
    if run.has("receipt") or run.has("outcome"):
        return False
    alive = processes.is_alive(run.intent["submitter"])
    return time.time() - (run.path / "intent.json").stat().st_mtime < _SUBMIT_PATIENCE if alive is None else alive


def forestall(backend: Backend, run: Run, outcome: dict[str, Any]) -> dict[str, Any] | None:
    """End a run by taking its first claim, after which nothing of it can start.

    If a supervisor was first, the run goes on, and its receipt is returned.
    """
    receipt: dict[str, Any] | None = backend.take_claim(run).get("receipt")
    if not receipt:
        run.finish(outcome)
    return receipt


def _has_receipt(backend: Backend, run: Run) -> bool:
    """Make up for a receipt that a killed submitter did not write. Raises if the run's files cannot be read."""
    if is_being_submitted(run):
        return False
    claim = run.attempt(1).read("claim") or {}
    if run.intent and not run.read("receipt"):
        interrupted = states.failed("lost", "the submit was interrupted, and nothing ran")
        receipt = claim.get("receipt") or backend.find(run) or forestall(backend, run, interrupted)
        if not receipt:
            return False
        run.publish("receipt", receipt)
    return True


def _best_known(run: Run, status: dict[str, Any]) -> dict[str, Any]:
    """Prefer the last attempt's own word, if the supervisor lived to write that but not the run's."""
    attempts = run.attempts()
    last = attempts[-1].read("outcome") if attempts else None
    return last if last and not run.earns_attempt(run.attempt_outcomes()) else status
