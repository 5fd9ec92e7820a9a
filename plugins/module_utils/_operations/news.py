"""What has happened to a run, and what it has logged, since the controller last asked."""

from __future__ import annotations

import binascii
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._backends.base import Backend
from .._job import states
from .._job.errors import Unreachable
from .._job.files import UnreadableRecord
from .._job.record import record_of
from .._job.store import Attempt, Run, Store, Task
from .settle import settle

_MOST_LOG_BYTES = 1 << 20


def news(backend: Backend, store: Store, request: dict[str, Any]) -> dict[str, Any]:
    """Answer as soon as the run differs from what the controller has seen, or its patience is up."""
    run = Run(Path(request["run_path"]))
    deadline = time.monotonic() + request["patience"]
    cursor = request["cursor"]
    while True:
        # The record is read first: if it is final, the log that is read after it is whole.
        began = time.monotonic()
        record = _record(backend, run)
        # The record of a large sweep takes long to read, and a login node has other users.
        rest = 4 * (time.monotonic() - began) if "counts" in record else 0
        is_over = record["state"] in (*states.FINAL, "unknown")
        reader = LogReader(backend, run, cursor, is_over) if cursor and record["nodes"] else None
        chunks = reader.read_on() if reader else []
        seen = [record["state"], record["attempt"], record["message"], record.get("counts")]
        if chunks or seen != request["seen"] or is_over or time.monotonic() >= deadline:
            has_more = bool(reader and reader.has_more)
            if "counts" in record and (has_more or (request["patience"] and not is_over)):
                record["points"] = []  # Only the last answer needs them.
            return {"record": record, "seen": seen, "chunks": chunks, "cursor": cursor, "more": has_more, "rest": rest}
        pause_until = min(deadline, time.monotonic() + max(0.5, rest))
        while time.monotonic() < pause_until:
            time.sleep(0.05)
            if run.has("outcome") or (reader and reader.has_grown()):
                break


def _record(backend: Backend, run: Run) -> dict[str, Any]:
    try:
        return settle(type(backend)(run.intent["site"], is_following=True), [run])[0]
    except UnreadableRecord:
        return record_of(run)


class LogReader:
    """Moves a cursor through a run's attempts, and through its points one after another."""

    def __init__(self, backend: Backend, run: Run, cursor: dict[str, Any], is_over: bool) -> None:
        self.has_more = False
        self._backend = backend
        parts: Sequence[Run] = run.all_points() if run.has_tasks else [run]
        self._parts = [parts[place] for place in cursor["only"]] if cursor.get("only") else parts
        self._cursor = cursor
        self._is_over = is_over

    @property
    def _attempt(self) -> Attempt:
        return self._parts[int(self._cursor["part"])].attempt(self._cursor["attempt"])

    def has_grown(self) -> bool:
        return self._attempt.log.exists() and self._attempt.log.stat().st_size > self._cursor["offset"]

    def read_on(self) -> list[dict[str, Any]]:
        cursor, room = self._cursor, _MOST_LOG_BYTES
        chunks: list[dict[str, Any]] = []
        while True:
            part, attempt = self._parts[cursor["part"]], self._attempt
            # Look before reading: a log is whole only if its attempt had ended by then.
            has_ended = self._is_over or part.has("outcome") or not cursor["waits"]
            has_next = not cursor["keeps_to_attempt"] and part.attempt(attempt.number + 1).has("claim")
            try:
                entries = self._backend.read_log(part, attempt, cursor["offset"], _MOST_LOG_BYTES)
            except Unreachable:
                if has_ended:
                    raise
                return chunks  # One who waits rides it out.
            cursor["offset"] += len(entries)
            room -= len(entries)
            chunks += [{"entries": as_base64(entries), **self._about(part, attempt)}] if entries else []
            if room < _MOST_LOG_BYTES // 2:
                self.has_more = True
                return chunks
            if has_next:
                why = (attempt.read("outcome") or {}).get("message")
                chunks.append(
                    {"notice": f"Attempt {attempt.number} ended: {why}. Attempt {attempt.number + 1} follows."}
                )
                cursor.update(attempt=attempt.number + 1, offset=0)
            elif has_ended and cursor["part"] + 1 < len(self._parts):
                first = cursor["attempt"] if cursor["keeps_to_attempt"] else 1
                cursor.update(part=cursor["part"] + 1, attempt=first, offset=0)
            else:
                return chunks

    def _about(self, part: Run, attempt: Attempt) -> dict[str, Any]:
        if not isinstance(part, Task):
            return {}
        return {
            "label": part.label if len(self._parts) > 1 else "",
            "hosts": (attempt.read("start") or {}).get("hosts", []),
        }


def as_base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()
