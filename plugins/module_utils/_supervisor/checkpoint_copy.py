"""Copying checkpoints between a gang's nodes before the ranks start. They go through the leader, a piece at a time."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Callable
from pathlib import Path

from .._programs.descriptor import Copy
from .messages import Order, Piece, PieceWritten, ReadPiece, WritePiece

# Well within the longest message, and quick enough to read or write between two heartbeats.
_PIECE = 1 << 19


class Relay:
    """The leader's part. It asks for a piece once the last is written everywhere, so its memory stays flat."""

    def __init__(self, copies: list[Copy], send: Callable[[int, Order], None], on_done: Callable[[], None]) -> None:
        self._pieces = ((copy, offset) for copy in copies for offset in range(0, copy.size or 1, _PIECE))
        self._send = send
        self._on_done = on_done
        self._writing: set[int] = set()

    def advance(self) -> None:
        following = next(self._pieces, None)
        if following is None:
            self._on_done()
            return
        self._copy, self._offset = following
        self._send(self._copy.source, {"type": "read_piece", "name": self._copy.name, "offset": self._offset})

    def hear(self, node: int, report: Piece | PieceWritten) -> None:
        if report["type"] == "piece":
            self._writing = set(self._copy.destinations)
            order: WritePiece = {
                "type": "write_piece",
                "name": self._copy.name,
                "offset": self._offset,
                "size": self._copy.size,
                "data": report["data"],
            }
            for destination in self._copy.destinations:
                self._send(destination, order)
        else:
            self._writing.remove(node)
            if not self._writing:
                self.advance()


class CheckpointFolder:
    """A node's part."""

    def __init__(self, path: Path, node: int) -> None:
        self._path = path
        # Nodes may share the folder, and the program must not take half a copy for a checkpoint.
        self._draft = path / f".jobyard-copy-{node}"

    def read(self, order: ReadPiece) -> Piece:
        with open(self._file(order["name"]), "rb") as file:
            file.seek(order["offset"])
            return {"type": "piece", "data": base64.b64encode(file.read(_PIECE)).decode()}

    def write(self, order: WritePiece) -> PieceWritten:
        data, left = base64.b64decode(order["data"]), order["size"] - order["offset"]
        if len(data) != min(left, _PIECE):
            raise OSError(f"the checkpoint {order['name']} changed while it was copied. Does another job write it?")
        try:
            self._path.mkdir(exist_ok=True)
            with open(self._draft, "ab" if order["offset"] else "wb") as file:
                file.write(data)
            if left <= _PIECE:
                self._draft.replace(self._file(order["name"]))
        except OSError as error:
            raise OSError(f"{order['name']} cannot be copied into {self._path}: {error.strerror}.") from None
        return {"type": "piece_written"}

    def discard_draft(self) -> None:
        with contextlib.suppress(OSError):
            self._draft.unlink()

    def _file(self, name: str) -> Path:
        return self._path / Path(name).name  # A peer's text cannot lead out of the folder.
