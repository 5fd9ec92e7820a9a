"""The leader's writing of an attempt's log."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from .._store import disk_reserve, files, logs

_TAIL_BYTES = 4096
_TAIL_LINES = 10
# How much of its end a log keeps through a full disk.
_KEPT_BYTES = 1 << 16
_GAP = logs.encode("jobyard", b"part of the log is missing here, since it could not be written\n")


class Journal:
    def __init__(self, path: Path, mirrors: bool = False) -> None:
        self._mirrors = mirrors
        self.problem: str | None = None
        self._fd = files.open_private(str(path), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._tails: dict[str, bytes] = {}
        self._latest_source = ""
        self._is_torn = False
        self._path = path
        self._unwritten = b""
        self._has_gap = False  # Before what is unwritten.
        self._recent = bytearray()
        self._reserve = contextlib.ExitStack()
        self._reserve.enter_context(disk_reserve.reserve(path.parent, file_count=1))

    @property
    def has_lost_its_end(self) -> bool:
        return bool(self._unwritten)

    def add(self, source: str, output: bytes, is_stderr: bool = False) -> None:
        self._tails[source] = (self._tails.get(source, b"") + output)[-_TAIL_BYTES:]
        self._latest_source = source
        entries = logs.encode(source, output)
        self._unwritten += entries
        self._flush()
        self._recent += entries
        if len(self._recent) > 8 * _KEPT_BYTES:
            self._recent = bytearray(_last_entries(bytes(self._recent)))
        if self._mirrors:
            self._write(3 if is_stderr else 1, output)

    def forget_tails(self) -> None:
        self._tails.clear()

    def close(self) -> None:
        self._reserve.close()
        if self._unwritten:
            self._flush()
        if self._closes():
            return
        # NFS may report a quota only now, and does not say what it has dropped.
        self._unwritten, self._has_gap, self._is_torn = _last_entries(bytes(self._recent)), True, True
        with contextlib.suppress(OSError):
            self._fd = os.open(self._path, os.O_WRONLY | os.O_APPEND)
            self._flush()
            self._closes()

    def _closes(self) -> bool:
        fd, self._fd = self._fd, -1
        try:
            os.close(fd)
        except OSError as error:
            self._note_problem(error)
            return False
        return True

    def _flush(self) -> None:
        # What a full disk has left of an entry must not swallow the next.
        preface = (b"\n" if self._is_torn else b"") + (_GAP if self._has_gap else b"")
        data = preface + self._unwritten
        written = self._write(self._fd, data)
        if written:
            self._is_torn = not data.endswith(b"\n", 0, written)
        if written >= len(preface):
            self._unwritten, self._has_gap = data[data.rfind(b"\n", 0, written) + 1 :], False
        if len(self._unwritten) > _KEPT_BYTES:
            self._unwritten, self._has_gap = _last_entries(self._unwritten), True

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


def _last_entries(entries: bytes) -> bytes:
    """About as many bytes as are kept. The first entry may lose the beginning of its text."""
    cut = max(0, len(entries) - _KEPT_BYTES)
    start = entries.rfind(b"\n", 0, cut) + 1
    text_start = entries.find(b" ", start) + 1
    if entries.find(b"\n", cut) - cut < _TAIL_BYTES and cut > start:  # An ordinary line is better left out than cut.
        return entries[entries.index(b"\n", cut) + 1 :]
    return entries[start:text_start] + entries[max(cut, text_start) :]
