"""What has happened to a run, and what it has logged, since the controller last asked."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from .._backends.base import Backend
from .._job import ranking, states
from .._job.errors import Unreachable
from .._job.messages import Cursor, FollowReply, FollowRequest, LogChunk, Tail, Update
from .._job.types import Record
from .._store import log_tail
from .._store.files import UnreadableRecord
from .._store.record import record_of
from .._store.store import Attempt, Run, Store, Task
from .settle import settle

_MOST_LOG_BYTES = 4 << 20  # Each answer costs a fork, which takes as long as sending a megabyte.


def follow(backend: Backend, store: Store, request: FollowRequest) -> FollowReply:
    """Answer as soon as a run differs from what the controller has seen, or after `timeout` seconds.

    The answer holds those that differ, each with its position in the request's `runs`. Without a timeout, it holds all.
    """
    questions, timeout = request["runs"], request["timeout"]
    runs = [Run(Path(question["run_path"])) for question in questions]
    deadline, server = time.monotonic() + timeout, os.getppid()
    while True:
        # The record is read first: if it is final, the log that is read after it is whole.
        began = time.monotonic()
        records = _records(backend, runs)
        # A large sweep or many runs take long to read, and a login node has other users.
        is_large = len(records) > 1 or "counts" in records[0] or "benchmark" in records[0]
        rest = 4 * (time.monotonic() - began) if is_large else 0
        updates: list[tuple[int, Update]] = []
        readers = []
        for position, (run, record, question) in enumerate(zip(runs, records, questions)):
            cursor, is_over = question["cursor"], record["state"] in (*states.FINAL, "unknown")
            chunks: list[LogChunk] = []
            has_more = False
            if cursor and record["nodes"]:
                readers.append(LogReader(backend, run, cursor, is_over or not request["is_waiting"]))
                chunks, has_more = readers[-1].read_on(), readers[-1].has_more
            seen: list[object] = [record["state"], record["attempt"], record["message"], record.get("counts")]
            standing = ranking.standing(record)
            seen.append(standing)
            if "counts" in record and (has_more or (timeout and not is_over)):
                record["points"] = []  # Only the last answer needs them.
            if chunks or seen != question["seen"] or is_over or not timeout:
                update = Update(
                    record=record, seen=seen, standing=standing, chunks=chunks, cursor=cursor, has_more=has_more
                )
                updates.append((position, update))
            if has_more:
                break
        if updates or time.monotonic() >= deadline or os.getppid() != server:  # The server ends with its pipe.
            return {"updates": updates, "rest": rest}
        _pause(runs, readers, min(deadline, time.monotonic() + max(0.5, rest)))


def _pause(runs: list[Run], readers: list[LogReader], until: float) -> None:
    while time.monotonic() < until:
        time.sleep(0.05 + len(runs) / 1000)
        if any(run.has("outcome") for run in runs) or any(reader.has_grown() for reader in readers):
            return


def _records(backend: Backend, runs: list[Run]) -> list[Record]:
    try:
        return settle(type(backend)(runs[0].intent["site"], is_following=True), runs)
    except UnreadableRecord:
        return list(map(record_of, runs))


class LogReader:
    """Moves a cursor through a run's attempts, and through its points one after another."""

    def __init__(self, backend: Backend, run: Run, cursor: Cursor, is_over: bool) -> None:
        self.has_more = False
        self._backend = backend
        parts: Sequence[Run] = run.all_points() if run.has_tasks else [run]
        chosen = cursor.get("only")
        self._parts = [parts[place] for place in chosen] if chosen else parts
        self._cursor = cursor
        self._is_over = is_over

    @property
    def _attempt(self) -> Attempt:
        return self._part.attempt(self._cursor["attempt"])

    @property
    def _part(self) -> Run:
        part = self._parts[self._cursor["part"]]
        return part.origin() if isinstance(part, Task) else part

    def has_grown(self) -> bool:
        return self._attempt.log.exists() and self._attempt.log.stat().st_size > self._cursor["offset"]

    def read_on(self) -> list[LogChunk]:
        cursor, bytes_left = self._cursor, _MOST_LOG_BYTES
        chunks: list[LogChunk] = []
        while True:
            part = self._part
            is_before_tail = "tail" in cursor and not cursor.get("is_at_tail")
            if is_before_tail and isinstance(part, Task) and not cursor["keeps_to_attempt"]:
                cursor["attempt"] = part.last_attempt().get("attempt", 1)
            attempt = part.attempt(cursor["attempt"])
            # Look before reading: a log is whole only if its attempt had ended by then.
            has_ended = self._is_over or part.has("outcome")
            has_next = not cursor["keeps_to_attempt"] and part.attempt(attempt.number + 1).has("claim")
            try:
                if is_before_tail:
                    chunks += self._skip_to(cursor["tail"], part, attempt)
                entries = self._backend.read_log(part, attempt, cursor["offset"], _MOST_LOG_BYTES)
            except Unreachable:
                if has_ended:
                    raise
                return chunks  # One who waits rides it out.
            cursor["offset"] += len(entries)
            bytes_left -= len(entries)
            chunks += [{"entries": entries, **self._about(part, attempt)}] if entries else []
            if bytes_left < _MOST_LOG_BYTES // 2:
                self.has_more = True
                return chunks
            if has_next:
                outcome = attempt.read("outcome")
                why = outcome["message"] if outcome else None
                chunks.append(
                    {"notice": f"Attempt {attempt.number} ended: {why}. Attempt {attempt.number + 1} follows."}
                )
                cursor.update({"attempt": attempt.number + 1, "offset": 0})
            elif has_ended and cursor["part"] + 1 < len(self._parts):
                first = cursor["attempt"] if cursor["keeps_to_attempt"] else 1
                cursor.update({"part": cursor["part"] + 1, "attempt": first, "offset": 0, "is_at_tail": False})
            else:
                return chunks

    def _skip_to(self, tail: Tail, part: Run, attempt: Attempt) -> list[LogChunk]:
        """Returns what the user should know of it."""
        size = self._backend.log_size(part, attempt)
        beginning = log_tail.beginning_of(tail, size, partial(self._backend.read_log, part, attempt))
        self._cursor.update({"offset": beginning.offset, "is_at_tail": True})
        if tail["is_asked_for"] and beginning.is_short:
            searched = f"Only the log's last {tail['most_bytes'] >> 20} MiB were searched, and they have fewer lines."
            return [{"notice": f"{searched} Without --tail, all of it is read."}]
        if not tail["is_asked_for"] and beginning.offset:
            return [{"notice": f"Starting near the end of the log. `jobyard logs {part.job.name}` shows all of it."}]
        return []

    def _about(self, part: Run, attempt: Attempt) -> LogChunk:
        if not isinstance(part, Task):
            return {}
        return {
            "label": part.label if len(self._parts) > 1 else "",
            "hosts": (attempt.read("start") or {}).get("hosts", []),
        }
