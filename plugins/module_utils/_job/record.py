"""The record that every entry point returns."""

from __future__ import annotations

from typing import Any

from .files import UnreadableRecord
from .store import Attempt, Run

_FROM_INTENT = ("name", "target", "backend", "key", "fingerprint", "job_dir", "submitted_at")
_FROM_OUTCOME = ("reason", "exit_code", "failed_rank", "failed_host", "ended_at")
_NO_USAGE = dict.fromkeys(("wall_s", "cpu_s", "peak_memory_bytes", "memory_method"))


def _assemble(
    number: int,
    intent: dict[str, Any],
    status: dict[str, Any],
    receipt: dict[str, Any] | None = None,
    attempts: list[dict[str, Any]] | None = None,
) -> dict[str, Any]:
    """Build a record. The status is an outcome, or the state and message of a run that has none."""
    start = attempts[-1] if attempts else {}
    record = {
        **{key: intent.get(key) for key in _FROM_INTENT},
        "run_number": number,
        "attempt": start.get("attempt", 1),
        "changed": False,
        "state": status["state"],
        "message": status.get("message", ""),
        "native_id": (receipt or {}).get("native_id"),
        "hosts": start.get("hosts") or intent.get("gang", {}).get("hosts", []),
        "log_host": next(iter(intent.get("gang", {}).get("hosts", [])), None),
        "nodes": intent.get("nodes"),
        "procs": intent.get("spec", {}).get("procs"),
        "started_at": start.get("started_at"),
        **{key: status.get(key) for key in _FROM_OUTCOME},
        "attempts": attempts or [],
        "log_tail": status.get("log_tail", []),
        "usage": {**_NO_USAGE, **(status.get("usage") or {})},
    }
    point = {key: record[key] for key in ("state", "reason", "exit_code", "usage")}
    return {**record, "points": [{"params": {}, **point, "samples": []}]}


def _attempt_summary(attempt: Attempt) -> dict[str, Any]:
    known = {**(attempt.read("start") or {}), **(attempt.read("outcome") or {})}
    keys = ("hosts", "started_at", "ended_at", "reason", "exit_code", "message")
    return {"attempt": attempt.number, **{key: known.get(key) for key in keys}}


def _live_status(run: Run, started: bool) -> dict[str, Any]:
    if run.has("cancel"):
        message = "being cancelled"
    else:
        message = "" if started else (run.read("waiting") or {}).get("message", "starting")
    return {"state": "running" if started else "pending", "message": message}


def record_of(run: Run, status: dict[str, Any] | None = None) -> dict[str, Any]:
    """Read a run as its files have it. A status from the back end stands in while there is no outcome."""
    try:
        outcome = run.read("outcome")
        attempts = [_attempt_summary(attempt) for attempt in run.attempts() or [run.attempt(1)]]
        status = (
            outcome or status or _live_status(run, bool(attempts[-1]["started_at"] and not attempts[-1]["ended_at"]))
        )
        return _assemble(run.number, run.intent, status, run.read("receipt"), attempts)
    except UnreadableRecord as error:
        outcome = _readable_outcome(run)
        status = outcome if outcome.get("forced") else {"state": "unknown", "message": str(error)}
        return _assemble(run.number, {"name": run.job.name}, status)


def _readable_outcome(run: Run) -> dict[str, Any]:
    try:
        return run.read("outcome") or {}
    except UnreadableRecord:
        return {}


def counts(run: Run) -> bool:
    """Say whether a run belongs to the job's history, which a withdrawn one does not."""
    return not _readable_outcome(run).get("withdrawn")
