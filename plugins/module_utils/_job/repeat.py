"""The "Running again" table."""

from __future__ import annotations

from typing import NamedTuple

from .errors import Unreachable
from .states import FINAL
from .types import Record


class Decision(NamedTuple):
    action: str  # attach, done, conflict, start, or replace
    run_number: int | None = None  # The existing run that the action is about.


def decide(history: list[Record], fingerprint: str, if_active: str, again: bool) -> Decision:
    """Choose what a submit does, given the job's records from oldest to newest."""
    for record in history:
        if record["state"] == "unknown":
            raise Unreachable(
                f"The state of {record['name']} (run {record['run_number']}) is unknown, so nothing was submitted: "
                f"{record['message']}. If you are sure that it has stopped, `jobyard cancel --force` frees the name."
            )
    active = [record for record in history if record["state"] not in FINAL]
    same = [record for record in active if record["fingerprint"] == fingerprint]
    if same and not (again and if_active == "queue"):
        return Decision("attach", same[-1]["run_number"])
    if active:
        action = {"attach": "conflict", "queue": "start", "replace": "replace"}[if_active]
        return Decision(action, active[-1]["run_number"])
    if not history:
        return Decision("start")
    last = history[-1]
    is_done = last["state"] == "succeeded" and last["fingerprint"] == fingerprint and not again
    return Decision("done" if is_done else "start", last["run_number"])
