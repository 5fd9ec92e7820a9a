"""States, outcomes, and the rule for a further attempt."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .typed import only
from .types import FailureDetails, Outcome, Reason, Spec, State

if TYPE_CHECKING:
    from typing import Unpack

FINAL: tuple[State, ...] = ("succeeded", "failed", "cancelled")


def succeeded() -> Outcome:
    return {"state": "succeeded", "exit_code": 0, "message": ""}


def failed(reason: Reason, message: str, **details: Unpack[FailureDetails]) -> Outcome:
    failure: Outcome = {"state": "failed", "reason": reason, "message": message}
    return {**failure, **details}


def cancelled(message: str = "cancelled") -> Outcome:
    return {"state": "cancelled", "message": message}


def withdrawn(message: str) -> Outcome:
    """The end of a run that never started and so does not count: the name stands as it did before."""
    return {**cancelled(message), "withdrawn": True}


def has_budget(spec: Spec, outcomes: list[Outcome]) -> bool:
    """Say whether attempts that ended like this, the latest last, earn one more."""
    reason = outcomes[-1].get("reason")
    spent = sum(outcome.get("reason") == reason and not outcome.get("is_free") for outcome in outcomes)
    budget = 0 if reason is None or reason == "dependency" else spec.get("retry", {}).get(reason, 0)
    return outcomes[-1].get("is_free") or spent <= budget


def of_tasks(outcomes: list[tuple[str, Outcome]], total: str) -> Outcome:
    """Sum up labelled outcomes, of a `total` such as "9 points". The first failure speaks for them."""
    for state in ("failed", "cancelled"):
        found = [(label, outcome) for label, outcome in outcomes if outcome["state"] == state]
        if found:
            label, first = found[0]
            kept = ("state", "reason", "exit_code", "failed_rank", "failed_host", "log_tail")
            return {**only(first, kept), "message": f"{len(found)} of {total} {state}; {label}: {first['message']}"}
    return succeeded()
