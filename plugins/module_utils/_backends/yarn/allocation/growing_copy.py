"""Keeping a file in HDFS level with one that grows on this node."""

from __future__ import annotations

from pathlib import Path

from ..hdfs import Hdfs

# An append that was cut short keeps the file leased for a minute, and until then others are denied.
LEASE_SECONDS = 90
_MOST_BYTES_AT_ONCE = 4 << 20


class GrowingCopy:
    def __init__(self, source: Path, hdfs: Hdfs, path: str) -> None:
        self.source = source
        self.copied = 0
        self._hdfs = hdfs
        self._path = path
        self._is_sure = True

    def size(self) -> int:
        return self.source.stat().st_size if self.source.exists() else 0

    def is_behind(self) -> bool:
        return self.size() > self.copied

    def catch_up(self) -> None:
        """Copy what is there now. After an error, call again."""
        if not self._is_sure and self.copied:
            # Any part of a write that failed may have arrived, and the length is final only once the file is closed.
            self._hdfs.append(self._path, b"")
            self.copied = self._hdfs.size(self._path) or 0
        end = self.size()
        while self.copied < end:
            with self.source.open("rb") as file:
                file.seek(self.copied)
                data = file.read(_MOST_BYTES_AT_ONCE)
            self._is_sure = False
            (self._hdfs.append if self.copied else self._hdfs.write)(self._path, data)
            self.copied += len(data)
        self._is_sure = True
