"""Ending runs."""

from __future__ import annotations

import contextlib
import time

from .._backends.base import Backend, Refused
from .._job import states
from .._job.errors import Unreachable
from .._job.types import Outcome
from .._store import files
from .._store.store import Run
from .queueing import end_successors
from .settle import prevent_start, settle

_FORCED_TIMEOUT = 15


def cancel_runs(backend: Backend, runs: list[Run], outcome: Outcome, force: bool = False) -> None:
    """End those of the runs that are active, and wait until they are gone."""
    active = told = _active(backend, runs)
    # Newest first, or the end of one would start the one queued behind it.
    for run in reversed(active):
        run.ask_to_stop(outcome)
    timeout = 0.0
    for run in reversed(active):
        with contextlib.suppress(Unreachable):
            timeouts = run.intent["site"]["timeouts"]
            timeout = max(timeout, timeouts["stop"] + (_FORCED_TIMEOUT if force else timeouts["silence"] + 30))
            tell_to_stop(backend, run, outcome, force)
    deadline = time.monotonic() + timeout
    # One that has its outcome is as gone as it will be, even if its files cannot be read.
    while not all(run.has("outcome") for run in active) and time.monotonic() < deadline:
        time.sleep(0.05)
        active = _active(backend, active)
    active = _active(backend, active)
    if active and not force:
        raise Unreachable(
            f"Run {active[0].number} of {active[0].job.name} has been told to stop, but is not known to have stopped. "
            "If you are sure that it has, `jobyard cancel --force` frees the name."
        )
    for run in active:
        with contextlib.suppress(Unreachable):
            backend.cancel(run, force=True)
        run.forget_secrets()
        forced: Outcome = {**states.cancelled("cancelled by force"), "ended_at": files.now(), "forced": True}
        files.replace(run.path / "outcome.json", forced)
    for run in told:  # Or each would wait for an allocation, only to fail.
        end_successors(backend, run)


def tell_to_stop(backend: Backend, run: Run, outcome: Outcome, force: bool = False) -> None:
    """For a run that has its cancel marker."""
    with contextlib.suppress(Refused) if force else contextlib.nullcontext():
        backend.cancel(run, force=False)
    prevent_start(backend, run, outcome)


def _active(backend: Backend, runs: list[Run]) -> list[Run]:
    return [run for run, record in zip(runs, settle(backend, runs)) if record["state"] not in states.FINAL]
