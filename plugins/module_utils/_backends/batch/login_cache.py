"""Finding the scheduler that the login profile leads to, without asking the login shell in every call.

The store has a note, for each login node, of the few variables that its commands need. None is a secret.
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
from .commands import Commands

if TYPE_CHECKING:  # Every node's supervisor imports this file, and needs no requests.
    from ..._job.messages import Request

_NEEDED = ("PATH", "LD_LIBRARY_PATH")


class _Note(TypedDict):
    variables: dict[str, str]


def recall(kind: type[Commands], store: Store, request: Request) -> None:
    """Give the site its `scheduler_variables`. The login shell is asked only if there is no note that still holds."""
    site = request["site"]
    if "login" not in site:
        return
    noted = _read(_note(kind, store, request))
    if noted is not None and _leads_to(kind, {**noted, **site["env"]}):
        site["scheduler_variables"] = noted
        return
    try:
        login.capture(site, request["host"])
    except InvalidJob:
        # A broken profile must not keep anyone from reading or cancelling a job.
        if request["operation"] == "submit" or not _leads_to(kind, {**os.environ, **site["env"]}):
            raise
    else:
        _take_note(kind, store, request)


def refresh(kind: type[Commands], backend: Backend, store: Store, request: Request) -> None:
    """After a capture, so that later calls ask the scheduler that gets the job."""
    if "login" not in request["site"]:
        return
    _take_note(kind, store, request)
    target_folder = backend.target_folder(request["host"])
    if target_folder != request["target_folder"]:
        before, now = (each.partition("-")[2] for each in (request["target_folder"], target_folder))
        raise InvalidJob(
            f"On {request['host']}, the login profile now leads to the cluster {now}, and no longer to {before}. "
            "Submit again to run the job there, "
            f"or choose the cluster with {kind.locating_variables[0]} in jobyard_env."
        )


def _needed_of(kind: type[Commands], variables: dict[str, str]) -> dict[str, str]:
    return {name: variables[name] for name in (*_NEEDED, *kind.locating_variables) if name in variables}


def _note(kind: type[Commands], store: Store, request: Request) -> Path:
    # Plays whose `environment:` differs may mean different clusters.
    key = json.dumps([request["host"], _needed_of(kind, login.set_by_ansible(request["site"]))])
    return store.path / "logins" / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


def _read(note: Path) -> dict[str, str] | None:
    try:
        noted = files.read(note, _Note)
    except files.UnreadableRecord:
        return None
    return noted.get("variables") if noted else None


def _take_note(kind: type[Commands], store: Store, request: Request) -> None:
    note, variables = _note(kind, store, request), _needed_of(kind, login.variables())
    request["site"]["scheduler_variables"] = variables
    if not request["check"] and store.exists() and _read(note) != variables:
        with contextlib.suppress(OSError):  # On a full disk, jobs must still be read and removed.
            note.parent.mkdir(mode=0o700, exist_ok=True)
            files.replace(note, _Note(variables=variables))


def _leads_to(kind: type[Commands], variables: dict[str, str]) -> bool:
    """An upgrade of the scheduler may have moved its files."""
    has_commands = shutil.which(kind.submit_command, path=variables.get("PATH")) or shutil.which(kind.submit_command)
    return bool(has_commands) and os.path.exists(variables.get(kind.locating_variables[0], "/"))
