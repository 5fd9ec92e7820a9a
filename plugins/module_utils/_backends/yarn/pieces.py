"""A file that grows, kept in HDFS without appends: as files NAME.START-END, each with those bytes of it.

Pieces may overlap, and agree where they do. A piece is deleted only once a larger one has taken its place.
"""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

from .hdfs import FileStatus, Hdfs
from .web import Denied, Silence

_TRIES = 5


class Piece(NamedTuple):
    start: int
    end: int
    path: str


def piece_of(path: str, start: int, end: int) -> Piece:
    return Piece(start, end, f"{path}.{start}-{end}")


def read(
    hdfs: Hdfs, path: str, offset: int = 0, limit: int = sys.maxsize, listing: Mapping[str, FileStatus] | None = None
) -> bytes:
    """`listing` is that of its folder, if the caller has one."""
    data = bytearray()
    for _ in range(_TRIES):
        pieces = _pieces(path, hdfs.listing(posixpath.dirname(path)) if listing is None else listing)
        try:
            while len(data) < limit and (piece := _longest_at(pieces, offset + len(data))):
                position = offset + len(data)
                data += hdfs.read(piece.path, position - piece.start, min(piece.end - position, limit - len(data)))
            return bytes(data)
        except Denied as denial:
            if not denial.is_missing_file:
                raise
            listing = None
    raise Silence(f"The pieces of {path} in HDFS are replaced faster than they can be read.")


def size(hdfs: Hdfs, path: str) -> int:
    return max((each.end for each in _pieces(path, hdfs.listing(posixpath.dirname(path)))), default=0)


def _pieces(path: str, listing: Mapping[str, FileStatus]) -> list[Piece]:
    name = posixpath.basename(path)
    spans = filter(None, (re.fullmatch(rf"{re.escape(name)}\.(\d+)-(\d+)", each) for each in listing))
    # A run of release 0.1.0 has one file, without a span in its name.
    whole = [Piece(0, listing[name]["length"], path)] if name in listing else []
    return [*whole, *(piece_of(path, int(span[1]), int(span[2])) for span in spans)]


def _longest_at(pieces: list[Piece], position: int) -> Piece | None:
    return max((each for each in pieces if each.start <= position < each.end), key=lambda each: each.end, default=None)
