"""Asking a host whether it could join a gang, before the leader cancels the run that the gang is to replace."""

from __future__ import annotations

from typing import Any

from ..module_utils._job.errors import JobError
from ._remote import Remote
from ._site import fit_to_target, secrets_of


def objection_of(remote: Remote, spec: dict[str, Any]) -> dict[str, str] | None:
    """An error counts only if a run is replaced, so it is returned and not raised."""
    is_gang = spec.get("nodes", 1) != 1 or "matrix" in spec or "singa" in spec
    if not is_gang or spec["if_active"] != "replace" or remote.site["backend"] != "host":
        return None
    try:
        secrets = dict.fromkeys(secrets_of(spec.get("secrets", []), remote.variable), "")
        remote.call("host_job", {"name": spec["name"]}, "vet", spec=fit_to_target(spec, remote.site), secrets=secrets)
    except JobError as error:
        return {"kind": error.kind, "message": str(error)}
    return None
