"""What reaches a job without being in its fingerprint: Ansible's `environment:`, and the inventory."""

from __future__ import annotations

import hashlib
import os

from .._job.errors import Conflict
from .._job.messages import SubmitRequest
from .._job.types import Site
from .._job.words import some
from .._store.store import Run


def environment_digests(request: SubmitRequest, key: str) -> dict[str, str]:
    """By name. A value may be a credential, so it is not stored, and the run's key salts its digest."""
    spec = request["spec"]
    left_out = {*spec.get("secrets", ()), *spec.get("env", ()), *spec.get("pin", ())}
    names = [name for name in request.get("environment", ()) if not name.lower().endswith("_proxy")]
    return {
        name: hashlib.sha256(os.fsencode(f"{key} {name}={os.environ.get(name, '')}")).hexdigest()
        for name in names
        if name not in left_out
    }


def check_environment(run: Run, request: SubmitRequest) -> None:
    """Refuse to take a run, or its JOB_DIR, for this job if it had other variables."""
    if "environment" not in run.intent:
        return
    changed = _changed_names(run.intent["environment"], environment_digests(request, run.intent["key"]))
    if changed:
        raise Conflict(
            f"Run {run.number} of {run.job.name} is this job under another Ansible environment: {', '.join(changed)} "
            f"{'differ' if changed[1:] else 'differs'}. The fingerprint does not cover that keyword. Put what the job "
            "depends on into its env, and credentials into secrets. If the change does not matter to the result, use "
            "again once the run has ended."
        )


def inventory_warning(run: Run, site: Site) -> str:
    """For a run that has succeeded, and stands in for a new one. Empty if nothing has changed."""
    before = run.intent["site"]
    variables = _changed_names(before.get("env", {}), site["env"])
    changed = [f"jobyard_env ({', '.join(variables)})"] if variables else []
    if before.get("setup") != site.get("setup"):
        changed.append("jobyard_setup")
    if not changed:
        return ""
    return (
        f"Since run {run.number} of {run.job.name} succeeded, the inventory has changed in {some(changed)}. "
        "That alone runs no job again. Put what the result depends on into the job's env or setup."
    )


def _changed_names(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
