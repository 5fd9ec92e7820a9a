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

    def add(self, source: str, output: bytes, is_stderr: bool = False) -> None:
        self._tails[source] = (self._tails.get(source, b"") + output)[-_TAIL_BYTES:]
        self._latest_source = source
        self._write(self._fd, logs.encode(source, output))
        if self._mirrors:
            self._write(3 if is_stderr else 1, output)

    def forget_tails(self) -> None:
        self._tails.clear()

    def close(self) -> None:
        os.close(self._fd)

    def _write(self, fd: int, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(fd, data) :]
        except OSError as error:
            # A full disk here is no reason to stop a job that writes elsewhere.
            self.problem = f"part of the log could not be written ({error.strerror})"

    def tail(self, source: str | None) -> list[str]:
        text = self._tails.get(source or self._latest_source, b"").decode(errors="replace")
        # A progress bar redraws its line, and only the last drawing matters.
        lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip("\n").split("\n")]
        return lines[-_TAIL_LINES:] if text else []
