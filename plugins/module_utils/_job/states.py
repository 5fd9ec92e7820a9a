"""States, outcomes, and the rule for a further attempt."""

from __future__ import annotations

from typing import Any

FINAL = ("succeeded", "failed", "cancelled")


def succeeded() -> dict[str, Any]:
    return {"state": "succeeded", "exit_code": 0, "message": ""}


def failed(reason: str, message: str, **details: Any) -> dict[str, Any]:
    return {"state": "failed", "reason": reason, "message": message, **details}


def cancelled(message: str = "cancelled") -> dict[str, Any]:
    return {"state": "cancelled", "message": message}


def withdrawn(message: str) -> dict[str, Any]:
    """The end of a run that never started and so does not count: the name stands as it did before."""
    return {**cancelled(message), "withdrawn": True}


def has_budget(spec: dict[str, Any], outcomes: list[dict[str, Any]]) -> bool:
    """Say whether attempts that ended like this, the latest last, earn one more."""
    reason = outcomes[-1].get("reason")
    spent = sum(outcome.get("reason") == reason and not outcome.get("is_free") for outcome in outcomes)
    return bool(outcomes[-1].get("is_free") or spent <= spec.get("retry", {}).get(reason, 0))


def of_tasks(outcomes: list[tuple[str, dict[str, Any]]], total: str) -> dict[str, Any]:
    """Sum up labelled outcomes, of a `total` such as "9 points". The first failure speaks for them."""
    for state in ("failed", "cancelled"):
        found = [(label, outcome) for label, outcome in outcomes if outcome["state"] == state]
        for label, first in found[:1]:
            kept = ("state", "reason", "exit_code", "failed_rank", "failed_host", "log_tail")
            message = f"{len(found)} of {total} {state}; {label}: {first['message']}"
            return {**{key: first[key] for key in kept if key in first}, "message": message}
    return succeeded()
