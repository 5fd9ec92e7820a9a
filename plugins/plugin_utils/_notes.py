"""Notes between the forks of one task, which share nothing but Ansible's local temporary folder."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import quote

from ansible import constants

from ..module_utils._job.errors import JobError, Unreachable, error_of_kind

_T = TypeVar("_T")
# A fork that is awaited is running or next in line, unless its host has been left out of the task.
_TURN_TIMEOUT = 120


class Notes:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def of_task(cls, task_id: str, host: str) -> Notes:
        """A task can come round again, in a loop or a role. Each host's nth visit shares the nth folder."""
        for visit in itertools.count():
            notes = cls(Path(constants.DEFAULT_LOCAL_TMP, f"jobyard-{task_id}-{visit}"))
            notes.folder.mkdir(exist_ok=True)
            if not notes._path(f"visit {host}").exists():
                break
        notes._path(f"visit {host}").touch()
        return notes

    def once(self, name: str, work: Callable[[], _T]) -> _T:
        """Have whichever fork comes first do the work. All get its result, or its error."""
        with self._path(f"{name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.has(name):
                return self._write(name, work)
        return cast("_T", self.read(name))

    def fail(self, name: str, error: JobError) -> None:
        """Make an error the result of a `once` that has none yet."""

        def work() -> None:
            raise error

        with contextlib.suppress(JobError):
            self.once(name, work)

    def wait_if_begun(self, name: str, author: str, by: float) -> Any:
        """As `wait`, but None if the author has not begun by a time of the monotonic clock. It may skip the task."""
        while not (self._is_being_written(name) or self.has(name)):
            if time.monotonic() > by:
                return None
            time.sleep(0.02)
        return self.wait(name, author)

    def wait(self, name: str, author: str) -> Any:
        """Return the result of a `once` that only one host's fork calls."""
        deadline = time.monotonic() + _TURN_TIMEOUT
        while not self.has(name):
            if self._is_being_written(name):
                deadline = time.monotonic() + _TURN_TIMEOUT
            elif time.monotonic() > deadline:
                raise Unreachable(f"{author} did not take part in this task. Every host of a job must run it.")
            time.sleep(0.02)
        return self.read(name)

    def has(self, name: str) -> bool:
        return self._path(name).exists()

    def read(self, name: str) -> Any:
        note = json.loads(self._path(name).read_bytes())
        if "error" in note:
            raise error_of_kind(**note["error"])
        return note["result"]

    def get(self, name: str) -> Any:
        return self.read(name) if self.has(name) else None

    def put(self, name: str, value: Any) -> None:
        """Write a note, or replace it. Only one fork at a time may do so."""
        self._write(name, lambda: value)

    def _is_being_written(self, name: str) -> bool:
        with self._path(f"{name}.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _write(self, name: str, work: Callable[[], _T]) -> _T:
        note: dict[str, Any] = {"error": {"kind": JobError.kind, "message": "The task failed for another host."}}
        try:
            result = work()
            note = {"result": result}
            return result
        except JobError as error:
            note = {"error": {"kind": error.kind, "message": str(error)}}
            raise
        finally:
            draft = self._path(f"{name}.{os.getpid()}")
            draft.write_text(json.dumps(note))
            draft.replace(self._path(name))

    def _path(self, name: str) -> Path:
        return self.folder / quote(name, safe="")
