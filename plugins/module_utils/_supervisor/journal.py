"""The leader's writing of an attempt's log."""

from __future__ import annotations

import os
from pathlib import Path

from .._job import files, logs

_TAIL_BYTES = 4096
_TAIL_LINES = 10


class Journal:
    def __init__(self, path: Path, mirrors: bool = False) -> None:
        self._mirrors = mirrors
        self.problem: str | None = None
        self._fd = files.open_private(str(path), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._tails: dict[str, bytes] = {}
        self._latest_source = ""
        self._is_torn = False

    def add(self, source: str, output: bytes, is_stderr: bool = False) -> None:
        self._tails[source] = (self._tails.get(source, b"") + output)[-_TAIL_BYTES:]
        self._latest_source = source
        # What a full disk has left of an entry must not swallow the next.
        entries = b"\n" * self._is_torn + logs.encode(source, output)
        written = self._write(self._fd, entries)
        if written:
            self._is_torn = not entries.endswith(b"\n", 0, written)
        if self._mirrors:
            self._write(3 if is_stderr else 1, output)

    def forget_tails(self) -> None:
        self._tails.clear()

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        try:
            os.close(fd)
        except OSError as error:  # NFS may report a quota only now.
            self._note_problem(error)

    def _write(self, fd: int, data: bytes) -> int:
        written = 0
        try:
            while written < len(data):
                written += os.write(fd, data[written:])
        except OSError as error:
            self._note_problem(error)
        return written

    def _note_problem(self, error: OSError) -> None:
        # A full disk here is no reason to stop a job that writes elsewhere.
        self.problem = f"part of the log could not be written ({error.strerror})"

    def tail(self, source: str | None) -> list[str]:
        text = logs.harmless(self._tails.get(source or self._latest_source, b"").decode(errors="replace"))
        # A progress bar redraws its line, and only the last drawing matters.
        lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip("\n").split("\n")]
        return lines[-_TAIL_LINES:] if text else []
