"""What a run's files say of its hooks.on_end."""

from __future__ import annotations

import time

from .._job.typed import TypedDict
from .._job.types import Holder, HookRecord, Spec
from .._machine import processes
from .store import Run

OWED, CLAIM, RESULT, LOG = "on-end", "on-end-claim", "on-end-result", "on-end.log"
# On top of the hook's time: for making JOB_DIR ready, and for clocks that differ.
_MARGIN = 60


class Owed(TypedDict):
    """What the hook is to start with, whoever runs it. It outlasts the run's own secrets, until the hook is claimed."""

    secrets: dict[str, str]
    variables: dict[str, str]
    umask: int
    limits: dict[int, tuple[int, int]]


def is_in(spec: Spec) -> bool:
    return bool(spec.get("hooks", {}).get("on_end"))


def is_due_here(run: Run) -> bool:
    """Of a gang's copies of a run, only the leader's has the hook."""
    return is_in(run.intent["spec"]) and not run.intent["gang"].get("node")


def record_of_hook(run: Run) -> HookRecord:
    # Each file is looked at before the one that succeeds it, so that no step can fall in between.
    is_owed, claim = not run.has("outcome") or run.has(OWED), run.read(CLAIM, Holder)
    if claim is None and is_owed:
        return {"state": "pending", "message": ""}
    if claim is None:
        return {"state": "failed", "message": "hooks.on_end was not run, since the submit did not get that far."}
    is_running = _is_running(run, claim)
    result = run.read(RESULT, HookRecord)
    if result or is_running:
        return result or {"state": "running", "message": ""}
    return {"state": "failed", "message": f"hooks.on_end was killed on {claim['process']['machine']}."}


def _is_running(run: Run, claim: Holder) -> bool:
    is_alive = processes.is_alive(claim["process"])
    if is_alive is not None:
        return is_alive
    try:
        age = time.time() - (run.path / f"{CLAIM}.json").stat().st_mtime
    except FileNotFoundError:  # The run has been removed.
        return False
    return age < run.intent["site"]["timeouts"]["on_end"] + _MARGIN
