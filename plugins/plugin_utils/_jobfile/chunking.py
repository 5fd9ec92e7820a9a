"""Cutting content where the content itself says, so that a line which is put in or taken out moves no other cut."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterator
from typing import IO

LEAST_BYTES = 128 << 10
_MOST_BYTES = 512 << 10
_ODDS = (1 << 32) // (64 << 10)  # Past its least size, a chunk goes on for 64 KiB on average.


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    """There is always one, even if it is empty. Each ends with a line, unless that is too long for a chunk."""
    data = file.read(_MOST_BYTES)
    while True:
        cut = _first_cut(data)
        yield data[:cut]
        data = data[cut:] + file.read(cut)
        if not data:
            return


def _first_cut(data: bytes) -> int:
    # By lines, since Python is too slow to roll a hash over bytes. Dense binary data has a line end every 256 bytes.
    lines = io.BytesIO(data)
    lines.seek(LEAST_BYTES)
    lines.readline()
    for line in lines:
        if zlib.crc32(line) < len(line) * _ODDS and line.endswith(b"\n"):
            return lines.tell()
    last_end = data.rfind(b"\n", LEAST_BYTES) + 1
    return last_end if last_end and len(data) == _MOST_BYTES else len(data)
