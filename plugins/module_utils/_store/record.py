"""The record that every entry point returns."""

from __future__ import annotations

from typing import Any

from .._job import gang, memory, usage
from .files import UnreadableRecord
from .points import counts_of, point, points_of
from .samples import points_of_benchmark
from .store import Attempt, Run

_FROM_INTENT = ("name", "target", "backend", "key", "fingerprint", "job_dir", "submitted_at")
_FROM_OUTCOME = ("reason", "exit_code", "failed_rank", "failed_host", "ended_at")


def _assemble(
    number: int, intent: dict[str, Any], status: dict[str, Any], attempts: list[dict[str, Any]], native_id: str | None
) -> dict[str, Any]:
    """Build a record. The status is an outcome, or the state and message of a run that has none."""
    latest = attempts[-1] if attempts else {}
    members = intent.get("gang", {}).get("hosts", [])
    sizes = [memory.size_after(intent, attempts[:index]) for index in range(len(attempts) or 1)]
    requests = [{"requested_memory_bytes": size and size << 20} for size in sizes]
    nodes = len(latest.get("hosts") or ()) or intent.get("nodes")
    return {
        **{key: intent.get(key) for key in _FROM_INTENT},
        **({"job_dir": None} if intent.get("is_scratch") else {}),
        "project": intent.get("spec", {}).get("_project", {}).get("name"),
        "run_number": number,
        "attempt": latest.get("attempt", 1),
        "after": {name: bound["run_number"] for name, bound in intent.get("spec", {}).get("_after", {}).items()},
        "changed": False,
        "state": status["state"],
        "message": status.get("message", ""),
        "native_id": native_id,
        "hosts": latest.get("hosts") or gang.node_hosts(intent),
        "log_host": members[0] if members else None,
        "nodes": nodes,
        "procs": gang.most_procs(intent) if nodes else None,
        "world_size": gang.world_size(intent, nodes) if nodes else None,
        "started_at": latest.get("started_at"),
        **{key: status.get(key) for key in _FROM_OUTCOME},
        "attempts": [
            {**{key: value for key, value in each.items() if key != "machines"}, **request}
            for each, request in zip(attempts, requests)
        ],
        "log_tail": status.get("log_tail", []),
        **requests[-1],
        "memory_reason": memory.reason_after(intent, attempts[:-1]),
        "machines": latest.get("machines") or [],
        "usage": usage.with_nodes(status.get("usage")),
        "points": [point({}, status)],
    }


def _attempt_summary(attempt: Attempt) -> dict[str, Any]:
    known = {**(attempt.read("start") or {}), **(attempt.read("outcome") or {})}
    keys = ("hosts", "started_at", "ended_at", "reason", "exit_code", "message", "machines")
    used = usage.with_nodes(known.get("usage"))
    return {"attempt": attempt.number, **{key: known.get(key) for key in keys}, "usage": used}


def _attempts_of(run: Run) -> list[dict[str, Any]]:
    return [_attempt_summary(attempt) for attempt in run.attempts() or [run.attempt(1)]]


def _is_running(attempts: list[dict[str, Any]]) -> bool:
    return bool(attempts[-1]["started_at"] and not attempts[-1]["ended_at"])


def _live_status(run: Run, is_running: bool) -> dict[str, Any]:
    if run.is_cancelled():
        message = "being cancelled"
    else:
        message = "" if is_running else (run.read("waiting") or {}).get("message", "starting")
    return {"state": "running" if is_running else "pending", "message": message}


def _native_id(run: Run, attempts: list[dict[str, Any]]) -> str | None:
    """The scheduler's id for the latest attempt, or between attempts for the next."""
    later = run.later_submissions()
    if later and (run.has("outcome") or not attempts[-1]["ended_at"]):
        later = list(filter(None, [(run.attempt(attempts[-1]["attempt"]).read("claim") or {}).get("receipt")])) or later
    return (later[-1] if later else run.read("receipt") or {}).get("native_id")


def _record_of_many(run: Run, status: dict[str, Any] | None) -> dict[str, Any]:
    tasks = run.all_points()
    points = points_of(run, tasks, status)
    counts = counts_of(points)
    own = [(each, task) for each, task in zip(points, tasks) if task.whole is run and each["started_at"]]
    status = status or _live_status(run, bool(counts["running"] or own))
    if status["state"] == "pending" and own:
        status = {**status, "state": "running"}
    # The attempts are those of the point that has made the most.
    attempts = _attempts_of(max(own, key=lambda pair: pair[0]["attempt"])[1] if own else run)
    record = _assemble(run.number, run.intent, status, attempts, (run.read("receipt") or {}).get("native_id"))
    hosts = gang.node_hosts(run.intent) or sorted({host for each, _ in own for host in each["hosts"]})
    started_at = min((each["started_at"] for each, _ in own), default=None)
    record.update(hosts=hosts, started_at=started_at, points=points, counts=counts, machines=[])
    if run.matrix:
        record.update(nodes=run.intent["nodes"], world_size=gang.world_size(run.intent, run.intent["nodes"]))
    return record


def record_of(run: Run, status: dict[str, Any] | None = None) -> dict[str, Any]:
    """Read a run as its files have it. A status from the back end stands in while there is no outcome."""
    try:
        status = run.read("outcome") or status
        if run.has_tasks:
            return _record_of_many(run, status)
        attempts = _attempts_of(run)
        status = status or _live_status(run, _is_running(attempts))
        record = _assemble(run.number, run.intent, status, attempts, _native_id(run, attempts))
        if "singa" in run.intent["spec"]:
            record["singa"] = run.attempt(record["attempt"]).read("singa")
        if "benchmark" in run.intent["spec"]:
            record["benchmark"] = {key: run.intent["spec"]["benchmark"][key] for key in ("runs", "warmup")}
            record["points"] = points_of_benchmark(run.intent["spec"], run.attempt(record["attempt"]), record)
        return record
    except UnreadableRecord as error:
        outcome = _readable_outcome(run)
        status = outcome if outcome.get("forced") else {"state": "unknown", "message": str(error)}
        return _assemble(run.number, {"name": run.job.name}, status, [], None)


def add_timelines(run: Run, record: dict[str, Any]) -> None:
    """They are long, and only charts need them. The points of a sweep have none."""
    if "benchmark" in record:
        attempt = run.attempt(record["attempt"])
        record["points"] = points_of_benchmark(run.intent["spec"], attempt, record, with_timelines=True)
    elif not run.has_tasks:
        used = _readable_outcome(run).get("usage") or {}
        record["points"][0]["usage"]["timeline"] = used.get("timeline")


def _readable_outcome(run: Run) -> dict[str, Any]:
    try:
        return run.read("outcome") or {}
    except UnreadableRecord:
        return {}


def counts(run: Run) -> bool:
    """Say whether a run belongs to the job's history, which a withdrawn one does not."""
    return not _readable_outcome(run).get("withdrawn")
