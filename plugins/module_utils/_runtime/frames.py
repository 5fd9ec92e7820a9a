"""How messages travel between the controller and the runtime. Many share one pipe, so each is cut into frames.

A message is a row of parts: each `bytes` value and each file, and last the JSON that refers to them.
"""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .._job.typed import Declared

BYTES = 1  # A piece of a part that is kept in memory.
FILE = 2  # A piece of a part that is kept in a file.
END = 3  # The message is whole.
ABORT = 4  # The message will never be whole. The payload may say why.
BEAT = 5  # The runtime sends one now and then, and the controller sends it back.
LOGIN = 6  # From a request's process to the server: what the login shell has answered.
STREAM = 7  # A piece of a request's stream, either way. An empty one ends the controller's part.

READY = b"\njobyard-ready\n"
# Where each request is one command, the connection may carry only text.
TEXT_PREFIX = b"\njobyard-frames "
BEAT_SECONDS = 3
RUNTIME_LINGERS = 300  # For how many seconds a runtime stays without a sign of its controller.
PIECE_SIZE = 1 << 18
_MAGIC = b"\xf7jy\x01"
_HEADER = struct.Struct("!4sIBIII")  # Magic, request, kind, part, size and checksum.
_PART_KEY = "\0part"


class Garbled(Exception):
    pass


class Frame(NamedTuple):
    request: int
    kind: int
    part: int = 0
    payload: bytes = b""

    def packed(self) -> bytes:
        checksum = zlib.crc32(self.payload)
        return _HEADER.pack(_MAGIC, self.request, self.kind, self.part, len(self.payload), checksum) + self.payload


def kind_of(packed: bytes) -> int:
    return int(_HEADER.unpack_from(packed)[2])


def unpack(packed: bytes) -> Frame:
    _, request, kind, part, _, checksum = _HEADER.unpack_from(packed)
    payload = packed[_HEADER.size :]
    if zlib.crc32(payload) != checksum:
        raise Garbled
    return Frame(request, kind, part, payload)


class Splitter:
    """Finds the frames in a stream. It skips what lies between them, since a login script's children may print too."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[bytes]:
        buffer = self._buffer
        buffer += data
        while True:
            start = buffer.find(_MAGIC)
            if start < 0:
                del buffer[: -len(_MAGIC)]
                return
            del buffer[:start]
            if len(buffer) < _HEADER.size:
                return
            size = _HEADER.unpack_from(buffer)[4]
            if size > PIECE_SIZE * 64:
                raise Garbled
            end = _HEADER.size + size
            if len(buffer) < end:
                return
            with memoryview(buffer) as view:
                packed = bytes(view[:end])
            del buffer[:end]
            yield packed


def of_message(request: int, message: Declared) -> Iterator[Frame]:
    parts: list[bytes | Path] = []

    def set_aside(value: object) -> dict[str, int]:
        if not isinstance(value, (bytes, Path)):
            raise TypeError(f"{type(value).__name__} cannot be sent")
        parts.append(value)
        return {_PART_KEY: len(parts) - 1}

    text = json.dumps(message, default=set_aside, separators=(",", ":")).encode()
    for number, part in enumerate([*parts, text]):
        if isinstance(part, bytes):
            for start in range(0, len(part) or 1, PIECE_SIZE):
                yield Frame(request, BYTES, number, part[start : start + PIECE_SIZE])
        else:
            yield from _of_file(request, number, part)
    yield Frame(request, END)


def _of_file(request: int, number: int, path: Path) -> Iterator[Frame]:
    with path.open("rb") as file:
        while True:
            piece = file.read(PIECE_SIZE)
            yield Frame(request, FILE, number, piece)
            if len(piece) < PIECE_SIZE:
                return


class Assembly:
    """A message as it arrives."""

    def __init__(self) -> None:
        self._pieces: dict[int, list[bytes]] = {}

    def add(self, frame: Frame) -> None:
        self._pieces.setdefault(frame.part, []).append(frame.payload)

    def message(self, paths: Mapping[int, str]) -> dict[str, Any]:
        """`paths` says where the parts are that came as files."""
        parts: dict[int, Any] = {number: b"".join(pieces) for number, pieces in self._pieces.items()}
        text = parts.pop(max(parts))
        parts.update(paths)

        def put_back(value: dict[str, Any]) -> Any:
            return parts.get(value[_PART_KEY]) if _PART_KEY in value else value

        return dict(json.loads(text, object_hook=put_back))
