"""The record that every entry point returns."""

from __future__ import annotations

from .._job import gang, memory, usage
from .._job.states import FINAL
from .._job.types import (
    AttemptRecord,
    MachineGroup,
    Outcome,
    OutcomeDetails,
    Point,
    Receipt,
    Record,
    Status,
    Waiting,
)
from .._programs.registry import program_of
from . import end_hook, metrics
from .benchmarked import command_of, env_of
from .files import UnreadableRecord
from .points import counts_of, point, points_of
from .samples import points_of_benchmark
from .store import Run


def _bare_record(run: Run, status: Status) -> Record:
    """All that can be said of a run without its intent."""
    return {
        "name": run.job.name,
        "target": None,
        "backend": None,
        "key": None,
        "fingerprint": None,
        "job_dir": None,
        "submitted_at": None,
        "project": None,
        "source": None,
        "run_number": run.number,
        "attempt": 1,
        "after": {},
        "changed": False,
        "state": status["state"],
        "message": status.get("message", ""),
        "native_id": None,
        "hosts": [],
        "log_host": None,
        "nodes": None,
        "procs": None,
        "world_size": None,
        "expected_start": status.get("expected_start") if status["state"] == "pending" else None,
        "started_at": None,
        "reason": status.get("reason"),
        "exit_code": status.get("exit_code"),
        "failed_rank": status.get("failed_rank"),
        "failed_host": status.get("failed_host"),
        "ended_at": status.get("ended_at"),
        "attempts": [],
        "log_tail": status.get("log_tail", []),
        "requested_memory_bytes": None,
        "memory_reason": None,
        "machines": [],
        "usage": usage.with_nodes(status.get("usage")),
        "metrics": {},
        "points": [point({}, status)],
    }


def _assemble(run: Run, status: Status, attempts: list[AttemptRecord], receipt: Receipt | None) -> Record:
    intent, spec, latest = run.intent, run.intent["spec"], attempts[-1]
    members = intent["gang"].get("hosts")
    nodes = len(latest["hosts"] or ()) or intent["nodes"]
    record: Record = {
        **_bare_record(run, status),
        "name": intent["name"],
        "target": intent["target"],
        "backend": intent["backend"],
        "key": intent["key"],
        "fingerprint": intent["fingerprint"],
        "job_dir": None if intent.get("is_scratch") else intent["job_dir"],
        "submitted_at": intent["submitted_at"],
        "project": spec["_project"]["name"] if "_project" in spec else None,
        "source": spec.get("_source"),
        "attempt": latest["attempt"],
        "after": {name: bound["run_number"] for name, bound in spec.get("_after", {}).items()},
        "native_id": receipt["native_id"] if receipt else None,
        "hosts": latest["hosts"] or gang.node_hosts(intent),
        "log_host": members[0] if members else None,
        "nodes": nodes,
        "procs": gang.most_procs(intent) if nodes else None,
        "world_size": gang.world_size(intent, nodes) if nodes else None,
        "started_at": latest["started_at"],
        "attempts": attempts,
        "requested_memory_bytes": latest["requested_memory_bytes"],
        "memory_reason": memory.reason_after(intent, attempts[:-1]),
    }
    if end_hook.is_due_here(run):
        record["on_end"] = end_hook.record_of_hook(run)
    if intent.get("environments"):
        record["environment"] = {name: each["resolved"] for name, each in intent["environments"].items()}
    return record


def _attempts_of(run: Run) -> tuple[list[AttemptRecord], list[MachineGroup]]:
    """Also gives the machines that the latest has started on."""
    attempts: list[AttemptRecord] = []
    for attempt in run.attempts() or [run.attempt(1)]:
        start, outcome = attempt.read("start") or {}, attempt.read("outcome")
        ending: OutcomeDetails = outcome or {}
        size = memory.size_after(run.intent, attempts)
        attempts.append(
            {
                "attempt": attempt.number,
                "hosts": start.get("hosts"),
                "started_at": start.get("started_at"),
                "ended_at": ending.get("ended_at"),
                "reason": ending.get("reason"),
                "exit_code": ending.get("exit_code"),
                "message": outcome.get("message") if outcome else None,
                "usage": usage.with_nodes(ending.get("usage")),
                "requested_memory_bytes": size and size << 20,
            }
        )
    return attempts, start.get("machines", [])


def _is_running(attempt: AttemptRecord) -> bool:
    return bool(attempt["started_at"] and not attempt["ended_at"])


def _live_status(run: Run, is_running: bool) -> Status:
    if run.is_cancelled():
        message = "being cancelled"
    elif is_running:
        message = ""
    else:
        waiting = run.read("waiting", Waiting)
        message = waiting["message"] if waiting else "starting"
    return {"state": "running" if is_running else "pending", "message": message}


def _current_receipt(run: Run, latest: AttemptRecord) -> Receipt | None:
    """That of the latest attempt, or between attempts that of the next."""
    later = run.later_submissions()
    if not later:
        return run.read("receipt")
    if latest["ended_at"] and not run.has("outcome"):
        return later[-1]
    claim = run.attempt(latest["attempt"]).read("claim") or {}
    return claim.get("receipt") or later[-1]


def _record_of_many(run: Run, status: Status | None) -> Record:
    tasks, field = run.all_points(), metrics.field_of(run)
    points = points_of(run, tasks, status, field)
    counts = counts_of(points)
    own = [(each, task) for each, task in zip(points, tasks) if task.whole is run and each["started_at"]]
    status = status or _live_status(run, bool(counts["running"] or own))
    if status["state"] == "pending" and own:
        status = {**status, "state": "running"}
    # The attempts are those of the point that has made the most.
    attempts, _ = _attempts_of(max(own, key=lambda pair: pair[0]["attempt"])[1] if own else run)
    record: Record = {
        **_assemble(run, status, attempts, run.read("receipt")),
        "hosts": gang.node_hosts(run.intent) or sorted({host for each, _ in own for host in each["hosts"]}),
        "started_at": min((each["started_at"] for each, _ in own if each["started_at"]), default=None),
        "points": points,
        "counts": counts,
    }
    if field:
        metrics.add_to_record(record, field)
    if "gpu_pool" in run.intent:
        record["gpus"] = _gpus_of([each for each in points if each["state"] == "running"])
    if run.matrix:
        record["nodes"] = run.intent["nodes"]
        record["world_size"] = gang.world_size(run.intent, run.intent["nodes"])
    return record


def _gpus_of(points: list[Point]) -> dict[str, list[int]]:
    by_host: dict[str, list[int]] = {}
    for host, indices in (pair for each in points for pair in each["gpus"].items()):
        by_host[host] = sorted([*by_host.get(host, ()), *indices])
    return by_host


def record_of(run: Run, status: Status | None = None) -> Record:
    """Read a run as its files have it. A status from the back end stands in while there is no outcome."""
    try:
        status = run.read("outcome") or status
        if run.has_tasks:
            return _record_of_many(run, status)
        attempts, machines = _attempts_of(run)
        status = status or _live_status(run, _is_running(attempts[-1]))
        record = _assemble(run, status, attempts, _current_receipt(run, attempts[-1]))
        record["machines"] = machines
        if "gpu_pool" in run.intent:
            record["gpus"] = (run.attempt(record["attempt"]).read("start") or {}).get("gpus", {})
        spec, latest = run.intent["spec"], run.attempt(record["attempt"])
        program_of(spec).add_to_record(record, latest)
        if "benchmark" in spec:
            record["benchmark"] = {"runs": spec["benchmark"]["runs"], "warmup": spec["benchmark"]["warmup"]}
            record["command"], record["env"] = command_of(spec), env_of(spec)
            record["points"] = points_of_benchmark(spec, latest, record)
        elif field := metrics.field_of(run):
            metrics.add_to_point(record["points"][0], run, field, metrics.reading_of(run.attempts()))
            metrics.add_to_record(record, field)
        return record
    except UnreadableRecord as error:
        outcome = _readable_outcome(run)
        if outcome and outcome.get("forced"):
            return _bare_record(run, outcome)
        return _bare_record(run, {"state": "unknown", "message": str(error)})


def add_timelines(run: Run, record: Record) -> None:
    """They are long, and only charts need them. The points of a sweep have none."""
    if "benchmark" in record:
        attempt = run.attempt(record["attempt"])
        record["points"] = points_of_benchmark(run.intent["spec"], attempt, record, with_timelines=True)
    elif not run.has_tasks:
        outcome = _readable_outcome(run)
        used = outcome.get("usage") if outcome else None
        record["points"][0]["usage"]["timeline"] = used.get("timeline") if used else None


def _readable_outcome(run: Run) -> Outcome | None:
    try:
        return run.read("outcome")
    except UnreadableRecord:
        return None


def may_have_worked(record: Record) -> bool:
    return record["state"] not in FINAL or any(attempt["started_at"] for attempt in record["attempts"])


def counts(run: Run) -> bool:
    """Say whether a run belongs to the job's history, which a withdrawn one does not."""
    outcome = _readable_outcome(run)
    return not (outcome and outcome.get("withdrawn"))
