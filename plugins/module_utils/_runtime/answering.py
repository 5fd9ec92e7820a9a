"""Answering one request of the controller."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Callable

from .._backends.base import Backend
from .._backends.registry import backend_named
from .._job.errors import JobError
from .._job.messages import DOCTOR_FILE, OPERATIONS, Reply, Request
from .._operations import payload
from .._operations.batch import answer, error_reply
from .._store.store import Store


def _backend_class(name: str) -> type[Backend]:
    return backend_named(name).load()


def _handler(name: str) -> Callable[..., Reply]:
    handler: Callable[..., Reply] = getattr(importlib.import_module(f"..{OPERATIONS[name].file}", __package__), name)
    return handler


def import_for(request: Request) -> None:
    """The server does this before it forks, so that only a pipe's first request of a kind pays for it."""
    with contextlib.suppress(Exception):  # The request's own process will report it.
        _handler(request["operation"])
        _backend_class(request["backend"])


def respond(request: Request) -> Reply:
    for name, value in request.pop("changed_variables", {}).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    try:
        handler = _handler(request["operation"])
        # The doctor needs no back end that works, and leaves nothing in the store.
        if OPERATIONS[request["operation"]].file == DOCTOR_FILE:
            return handler(request)
        reply = answer(handler, _backend_class(request["backend"]), request)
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
