"""The `points` of a record. A sweep can have very many, so each costs as few reads as it can."""

from __future__ import annotations

from collections import Counter

from .._job import usage
from .._job.states import FINAL
from .._job.typed import only
from .._job.types import MetricsField, Outcome, Params, Point, State, Status
from . import metrics
from .store import Run, Task


def point(params: Params, status: Status) -> Point:
    return {
        "params": params,
        "state": status["state"],
        "reason": status.get("reason"),
        "exit_code": status.get("exit_code"),
        "usage": usage.of_point(status.get("usage")),
        "samples": [],
    }


def points_of(run: Run, tasks: list[Task], status: Status | None, field: MetricsField | None) -> list[Point]:
    """`status` is the whole run's. If it is final, it also speaks for the points that have no outcome."""
    ending = only(status, ("state", "reason", "message")) if status and status["state"] in FINAL else None
    begun: dict[Run, set[int]] = {}
    unsent = set(run.intent["tasks"][run.pieces.sent() :]) if run.is_fed and not ending else set()
    why_unsent = run.pieces.why_unsent() if unsent else ""
    points = []
    for task in tasks:
        if task.whole not in begun:
            begun[task.whole] = task.whole.begun_tasks()
        known = ending
        if task.index in begun[task.whole]:
            known = task.read("outcome") or _progress(task, ending)
        if known is None and task.whole is not run:  # Only the host that led that run has the outcome.
            known = {"state": "succeeded", "message": ""}
        elif known is None:
            known = {"state": "pending", "message": why_unsent if task.index in unsent else ""}
        points.append(_detailed(task, known))
        if field:
            metrics.add_to_point(points[-1], task.origin() if "ran_as" in known else task, field, known.get("metrics"))
        if "gpu_pool" in run.intent:
            points[-1]["gpus"] = known.get("gpus", {})
    return points


def _progress(task: Task, ending: Outcome | None) -> Status | None:
    last = task.last_attempt()
    if ending:
        return {**last, **ending}
    if not last:
        return None
    is_running = "started_at" in last and not task.attempt(last["attempt"]).has("outcome")
    return {**last, "state": "running" if is_running else "pending", "message": ""}


def _detailed(task: Task, status: Status) -> Point:
    said = [line for line in status.get("log_tail", ()) if line.strip()]
    return {
        **point(task.params, status),
        "message": status.get("message") or "",
        "last_line": said[-1] if said else None,
        "run_number": status["ran_as"][0] if "ran_as" in status else task.number,
        "attempt": status.get("attempt", 1),
        "hosts": status.get("hosts") or [],
        "started_at": status.get("started_at"),
        "job_dir": None if task.whole.intent.get("is_scratch") else task.job_dir,
    }


def counts_of(points: list[Point]) -> dict[State, int]:
    found = Counter(each["state"] for each in points)
    counted: list[State] = ["pending", "running", *FINAL]
    return {state: found[state] for state in counted}
