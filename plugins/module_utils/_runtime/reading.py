"""Questions that are asked too often for a module call each: a run's news, and pieces of its outputs."""

from __future__ import annotations

import binascii
import os
import time
from pathlib import Path
from typing import Any

from .._backends.registry import BACKENDS
from .._job import logs, states
from .._job.record import record_of
from .._job.store import Run
from .._operations.settle import settle

_MOST_LOG_BYTES = 1 << 20


def news(request: dict[str, Any]) -> dict[str, Any]:
    """Answer as soon as the run differs from what the controller has seen, or its patience is up."""
    run = Run(Path(request["run_path"]))
    backend = BACKENDS[request["backend"]]()
    deadline = time.monotonic() + request["patience"]
    cursor = request["cursor"]
    while True:
        # The record is read first: if it is final, the log that is read after it is whole.
        record = settle(backend, [run])[0] if run.has("intent") else record_of(run)
        log = logs.read(run.attempt(cursor["attempt"]).log, cursor["offset"], _MOST_LOG_BYTES) if cursor else b""
        seen = [record["state"], record["attempt"], record["message"]]
        if log or seen != request["seen"] or record["state"] in states.FINAL or time.monotonic() >= deadline:
            is_full = len(log) > _MOST_LOG_BYTES // 2
            return {"record": record, "seen": seen, "log": _base64(log), "more": is_full}
        _await_change(run, cursor, min(deadline, time.monotonic() + 0.5))


def _await_change(run: Run, cursor: dict[str, int] | None, deadline: float) -> None:
    while time.monotonic() < deadline:
        time.sleep(0.05)
        log = run.attempt(cursor["attempt"]).log if cursor else None
        if run.has("outcome") or (cursor and log and log.exists() and log.stat().st_size > cursor["offset"]):
            return


def pieces(request: dict[str, Any]) -> dict[str, Any]:
    result = []
    for name, offset, size in request["pieces"]:
        with open(os.path.join(request["root"], name), "rb") as file:
            file.seek(offset)
            result.append(_base64(file.read(size)))
    return {"pieces": result}


def _base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


COMMANDS = {"news": news, "pieces": pieces}
