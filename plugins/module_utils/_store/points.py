"""The `points` of a record. A sweep can have very many, so each costs as few reads as it can."""

from __future__ import annotations

from collections import Counter
from typing import Any

from .._job import usage
from .._job.states import FINAL
from .store import Run, Task


def point(params: dict[str, str], status: dict[str, Any]) -> dict[str, Any]:
    ending = {key: status.get(key) for key in ("state", "reason", "exit_code")}
    return {"params": params, **ending, "usage": usage.of_point(status.get("usage")), "samples": []}


def points_of(run: Run, tasks: list[Task], status: dict[str, Any] | None) -> list[dict[str, Any]]:
    """`status` is the whole run's. If it is final, it also speaks for the points that have no outcome."""
    is_over = status is not None and status["state"] in FINAL
    rest = {key: status.get(key) for key in ("state", "reason", "message")} if status and is_over else {}
    begun: dict[Run, set[int]] = {}
    unsent = set(run.intent["tasks"][run.pieces.sent() :]) if run.is_fed and not is_over else set()
    waiting = {"message": run.pieces.why_unsent()} if unsent else {}
    points = []
    for task in tasks:
        if task.whole not in begun:
            begun[task.whole] = task.whole.begun_tasks()
        own = (task.read("outcome") or _progress(task, rest)) if task.task in begun[task.whole] else rest
        if task.index in unsent and task.whole is run:
            own = own or waiting
        if task.whole is not run and "state" not in own:  # Only the host that led that run has the outcome.
            own = {"state": "succeeded"}
        points.append(_detailed(task, {"state": "pending", **own}))
    return points


def _progress(task: Run, rest: dict[str, Any]) -> dict[str, Any]:
    for attempt in task.attempts()[-1:]:
        start = attempt.read("start") or {}
        state = "running" if start and not attempt.has("outcome") else "pending"
        return {"state": state, "attempt": attempt.number, **start, **rest}
    return rest


def _detailed(task: Task, status: dict[str, Any]) -> dict[str, Any]:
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


def counts_of(points: list[dict[str, Any]]) -> dict[str, int]:
    found = Counter(each["state"] for each in points)
    return {state: found[state] for state in ("pending", "running", *FINAL)}
