"""Answering one request of the controller."""

from __future__ import annotations

import contextlib
import importlib
import os
from typing import Any

from .._backends.base import Backend
from .._backends.registry import backend_named
from .._job.errors import JobError
from .._operations import payload
from .._operations.batch import Operation, answer, error_reply
from .._store.store import Store

# Each operation, and the file that has it.
OPERATIONS = {
    "submit": "submit",
    **dict.fromkeys(("join", "vet", "withdraw"), "gang_members"),
    **dict.fromkeys(("one_job", "all_jobs", "outputs"), "info"),
    **dict.fromkeys(("cancel", "stored"), "control"),
    **dict.fromkeys(("remove", "prune"), "removal"),
    **dict.fromkeys(("read_files", "digests"), "reading_files"),
    "look": "looking",
    "follow": "following",
}


def _backend_class(name: str) -> type[Backend]:
    return backend_named(name).load()


def _operation(name: str) -> Operation:
    operation: Operation = getattr(importlib.import_module(f".._operations.{OPERATIONS[name]}", __package__), name)
    return operation


def import_for(request: dict[str, Any]) -> None:
    """The server does this before it forks, so that only a pipe's first request of a kind pays for it."""
    with contextlib.suppress(Exception):  # The request's own process will report it.
        _operation(request["operation"])
        _backend_class(request["backend"])


def respond(request: dict[str, Any]) -> dict[str, Any]:
    for name, value in request.pop("changed_variables", {}).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    try:
        if request["operation"] == "doctor":  # It needs no back end that works, and leaves nothing in the store.
            from .._doctor.steps import STEPS

            return STEPS[request["step"]](request)
        reply = answer(_operation(request["operation"]), _backend_class(request["backend"]), request)
    except JobError as error:
        return error_reply(error, request["host"])
    except Exception as error:
        import traceback

        place = traceback.extract_tb(error.__traceback__)[-1]
        fault = f"On {request['host']}, jobyard has failed at {place.filename}:{place.lineno}: {error!r}"
        return error_reply(JobError(fault), request["host"])
    if not request["check"]:
        payload.leave_runtime(Store(request["site"].get("home")), request["runtime"])
    return reply
