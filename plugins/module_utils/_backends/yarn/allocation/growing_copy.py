"""Keeping the pieces of a file in HDFS level with a file that grows on this node."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ...._job.errors import Unreachable
from ..hdfs import Hdfs
from ..pieces import Piece, piece_of

_LARGEST_PIECE = 8 << 20


class GrowingCopy:
    def __init__(self, source: Path, hdfs: Hdfs, path: str) -> None:
        self.source = source
        self._hdfs = hdfs
        self._path = path
        self._pieces: list[Piece] = []
        self.copied = 0

    def size(self) -> int:
        return self.source.stat().st_size if self.source.exists() else 0

    def is_behind(self) -> bool:
        return self.size() > self.copied

    def catch_up(self) -> None:
        """Copy what is there now. After an error, call again."""
        size = self.size()
        while self.copied < size:
            self._add_piece(min(size, self.copied + _LARGEST_PIECE))

    def _add_piece(self, end: int) -> None:
        """It takes in the small pieces before it. So few are left for the NameNode, and no byte is sent often."""
        start, kept = self.copied, self._pieces[:]
        while kept and start - kept[-1].start < 2 * (end - start) and end - kept[-1].start <= _LARGEST_PIECE:
            start = kept.pop().start
        piece = piece_of(self._path, start, end)
        with self.source.open("rb") as file:
            file.seek(start)
            self._hdfs.write(piece.path, file.read(end - start))
        replaced, self._pieces, self.copied = self._pieces[len(kept) :], [*kept, piece], end
        with contextlib.suppress(Unreachable):  # One that stays does no harm.
            for each in replaced:
                self._hdfs.delete(each.path)
