"""`pin` and `chdir` of a run whose predecessors may still make or move them. They are resolved afterwards."""

from __future__ import annotations

from pathlib import Path

from .._job import states
from .._job.errors import InvalidJob
from .._job.types import Spec, Values
from . import job_dir
from .store import Run, target_path


def have_to_wait(spec: Spec) -> bool:
    is_early = any(bound["state"] != "succeeded" for bound in spec.get("_after", {}).values())
    return is_early and bool(spec.get("pin") or "chdir" in spec)


def settle(run: Run) -> None:
    """Raises InvalidJob if one is missing. The leader settles them for all, and its first answer stands."""
    run = run.whole
    intent, spec = run.intent, run.intent["spec"]
    if not intent.get("is_unsettled") or intent["gang"].get("node"):
        return
    if "chdir" in spec and not target_path(spec["chdir"]).is_dir():
        raise InvalidJob(f"chdir: {spec['chdir']} is not a folder, although the jobs that it comes after have ended.")
    if not run.has("pins"):
        run.publish("pins", Values(values=job_dir.resolve_pins(Path(intent["job_dir"]), spec.get("pin", {}))))
    run.take_settled_pins(intent)
    job_dir.create(intent)


def settle_or_fail(run: Run) -> bool:
    """For a supervisor. Returns whether the run may start."""
    try:
        settle(run)
    except (InvalidJob, OSError) as error:
        run.whole.finish(states.failed("error", str(error).rstrip(".")))
        return False
    return True
