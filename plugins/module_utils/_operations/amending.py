"""Attaching to an active run with other settings than it has: apply them, or refuse. The run is never stopped."""

from __future__ import annotations

import time

from .._backends.base import Backend, Refused
from .._job.errors import Conflict
from .._job.typed import only
from .._job.types import Spec
from .._job.units import seconds
from .._store import amendment, files
from .._store.store import AMENDABLE, Run


def amend(backend: Backend, run: Run, spec: Spec, is_check: bool) -> str:
    """Return what has been changed, in words. Empty if nothing differs."""
    changed = amendment.changes(run, spec)
    if not changed:
        return ""
    name, difference = run.job.name, amendment.shown(changed)
    try:
        if not all(map(amendment.is_amendable, changed)):
            raise Refused("This cannot be changed on an active run: only time, checkpoint and retry can.")
        if not backend.can_amend:
            raise Refused("This cannot be changed on an active run of this back end.")
        if not run.intent.get("is_amendable"):
            raise Refused("This cannot be changed on a run that an earlier release of jobyard has started.")
        if "time" in changed and "time" in spec:
            _check_time_is_left(run, spec["time"])
        if is_check:
            return f"This would change the active run of {name}:\n{difference}"
        remark = backend.amend(run, spec)
    except Refused as refusal:
        raise Conflict(
            f"{name} is active (run {run.number}), and this job asks for something else:\n{difference}\n{refusal} "
            "To use the new values, cancel it and run it again; it keeps its JOB_DIR. To follow it, use jobyard wait."
        ) from None
    files.replace(run.path / "amendment.json", only(spec, AMENDABLE))
    return f"Changed the active run of {name}:\n{difference}\n{remark}".strip()


def _check_time_is_left(run: Run, limit: str) -> None:
    parts = [run.one_task(index) for index in run.begun_tasks()] if run.has_tasks else [run]
    running = [last for part in parts for last in part.attempts()[-1:] if last.has("start") and not last.has("outcome")]
    for attempt in running:
        if time.time() - (attempt.path / "start.json").stat().st_mtime >= seconds(limit):
            raise Refused(f"It has run for more than {limit} already, and would be stopped.")
