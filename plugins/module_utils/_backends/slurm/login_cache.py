"""Finding the Slurm that the login profile leads to, without asking the login shell in every call.

The store has a note, for each login node, of the few variables that Slurm's commands need. None is a secret.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from ..._job.errors import InvalidJob
from ..._job.typed import TypedDict
from ..._machine import login
from ..._store import files
from ..._store.store import Store
from ..base import Backend
from .commands import users_settings

if TYPE_CHECKING:  # Every node's supervisor imports this file, and needs no requests.
    from ..._job.messages import Request

_NEEDED = ("PATH", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS")


class _Note(TypedDict):
    variables: dict[str, str]


def recall(store: Store, request: Request) -> None:
    """Give the site its `slurm_variables`. The login shell is asked only if there is no note that still holds."""
    site = request["site"]
    if "login" not in site:
        return
    noted = _read(_note(store, request))
    if noted is not None and _leads_to_slurm({**noted, **site["env"]}):
        site["slurm_variables"] = noted
        return
    try:
        login.capture(site, request["host"])
    except InvalidJob:
        # A broken profile must not keep anyone from reading or cancelling a job.
        if request["operation"] == "submit" or not _leads_to_slurm({**os.environ, **site["env"]}):
            raise
    else:
        _take_note(store, request)


def refresh(backend: Backend, store: Store, request: Request) -> None:
    """After a capture, so that later calls ask the Slurm that gets the job."""
    site = request["site"]
    # Stored, since later attempts are queued from inside a job.
    site["slurm_settings"] = users_settings(login.variables())
    if "login" not in site:
        return
    _take_note(store, request)
    target_folder = backend.target_folder(request["host"])
    if target_folder != request["target_folder"]:
        before, now = (each.partition("-")[2] for each in (request["target_folder"], target_folder))
        raise InvalidJob(
            f"On {request['host']}, the login profile now leads to the cluster {now}, and no longer to {before}. "
            "Submit again to run the job there, or choose the cluster with SLURM_CONF in jobyard_env."
        )


def _needed_of(variables: dict[str, str]) -> dict[str, str]:
    return {name: variables[name] for name in _NEEDED if name in variables}


def _note(store: Store, request: Request) -> Path:
    # Plays whose `environment:` differs may mean different clusters.
    key = json.dumps([request["host"], _needed_of(login.set_by_ansible(request["site"]))])
    return store.path / "logins" / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


def _read(note: Path) -> dict[str, str] | None:
    try:
        noted = files.read(note, _Note)
    except files.UnreadableRecord:
        return None
    return noted.get("variables") if noted else None


def _take_note(store: Store, request: Request) -> None:
    note, variables = _note(store, request), _needed_of(login.variables())
    request["site"]["slurm_variables"] = variables
    if not request["check"] and store.exists() and _read(note) != variables:
        with contextlib.suppress(OSError):  # On a full disk, jobs must still be read and removed.
            note.parent.mkdir(mode=0o700, exist_ok=True)
            files.replace(note, _Note(variables=variables))


def _leads_to_slurm(variables: dict[str, str]) -> bool:
    """An upgrade of Slurm may have moved its files."""
    has_commands = shutil.which("squeue", path=variables.get("PATH")) or shutil.which("squeue")
    return bool(has_commands) and os.path.exists(variables.get("SLURM_CONF", "/"))
