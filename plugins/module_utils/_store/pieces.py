"""The notes of a sweep that goes out in pieces. A point's position is its place in the run's `tasks`."""

from __future__ import annotations

import bisect
from pathlib import Path
from typing import NamedTuple

from .._job.typed import TypedDict
from .._job.types import Receipt, Waiting
from . import files


class _Note(TypedDict):
    end: int
    receipt: Receipt


class Piece(NamedTuple):
    first: int
    end: int  # The position after its last point, where the next piece begins.
    receipt: Receipt


class Pieces:
    """Each piece is noted once, under its first position, so they follow each other without a gap or an overlap."""

    def __init__(self, run_path: Path) -> None:
        self.path = run_path / "pieces"
        self._firsts: list[int] = []
        self._read: dict[int, Piece] = {}

    def note(self, piece: Piece) -> bool:
        return files.publish(self.path / f"{piece.first}.json", _Note(end=piece.end, receipt=piece.receipt))

    def sent(self) -> int:
        """How many points have gone out by now."""
        stems = [name.partition(".")[0] for name in files.names_in(self.path)]
        self._firsts = sorted(int(stem) for stem in stems if stem.isdecimal())
        return self._piece(self._firsts[-1]).end if self._firsts else 0

    def holding(self, position: int) -> Piece | None:
        is_known = self._firsts and position < self._piece(self._firsts[-1]).end
        if not is_known and position >= self.sent():
            return None
        return self._piece(self._firsts[bisect.bisect_right(self._firsts, position) - 1])

    def _piece(self, first: int) -> Piece:
        if first not in self._read:
            note = files.read(self.path / f"{first}.json", _Note)
            if note is None:
                raise files.UnreadableRecord(f"{self.path} has been removed")
            self._read[first] = Piece(first, note["end"], note["receipt"])
        return self._read[first]

    def owe(self, position: int) -> None:
        """Ask for a point to be sent again, for its next attempt."""
        files.publish(self.path / f"owed-{position}.json", {})

    def owed(self) -> list[int]:
        names = [name for name in files.names_in(self.path) if name.startswith("owed-")]
        return sorted(int(name[len("owed-") : -len(".json")]) for name in names)

    def discharge(self, position: int) -> None:
        (self.path / f"owed-{position}.json").unlink(missing_ok=True)

    def explain(self, why: str) -> None:
        if why != self.why_unsent():
            files.replace(self.path / "waiting.json", Waiting(message=why))

    def why_unsent(self) -> str:
        waiting = files.read(self.path / "waiting.json", Waiting)
        return waiting["message"] if waiting else ""
