"""A pack: contents that have come in one upload, each known by its digest. It is written once, and snapshots share it.

The file holds *chunks*, each compressed by itself, then a table of them, and last the table's size. A content of
several chunks has a *recipe* in the table, which lists them.
"""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

_GZIP = 16 + zlib.MAX_WBITS  # Its checksum finds damage, and a row of such chunks is a valid gzip file.
_SIZE_BYTES = 8
_SAMPLE_BYTES = 4096


class Damaged(Exception):
    pass


def digest_of(data: bytes) -> str:
    return digest_of_pieces([data])


def digest_of_pieces(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:32]


def pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(1 << 20), b"")


def compressed(data: bytes) -> bytes:
    # Weights and images do not shrink, and finding that out for all of them would take most of an upload's time.
    sample = data[len(data) // 2 :][:_SAMPLE_BYTES]
    is_dense = len(sample) == _SAMPLE_BYTES and len(zlib.compress(sample, 1)) > 0.97 * _SAMPLE_BYTES
    compressor = zlib.compressobj(0 if is_dense else 1, wbits=_GZIP)
    return compressor.compress(data) + compressor.flush()


def decompressed(chunk: bytes) -> bytes:
    try:
        return zlib.decompress(chunk, _GZIP)
    except zlib.error as error:
        raise Damaged(str(error)) from None


class Pack:
    """It holds its file open, and so stays readable if a removal deletes that."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path = path
        self._descriptor = file.fileno()
        end = os.fstat(self._descriptor).st_size - _SIZE_BYTES
        size = int.from_bytes(os.pread(self._descriptor, _SIZE_BYTES, max(end, 0)), "big")
        if not 0 < size <= end:
            raise Damaged(f"{path.name} is cut short")
        self.size = end - size  # Of its chunks.
        table = json.loads(decompressed(os.pread(self._descriptor, size, self.size)))
        self.chunks: dict[str, list[int]] = table["chunks"]  # The offset and size of each.
        self.recipes: dict[str, list[str]] = table["recipes"]

    def chunk(self, digest: str) -> bytes:
        """Still compressed."""
        offset, size = self.chunks[digest]
        return os.pread(self._descriptor, size, offset)


class Contents:
    """What several packs hold between them. Of those that have the same content, the first counts."""

    def __init__(self, packs: list[Pack]) -> None:
        self.packs = packs
        self._by_chunk = {digest: pack for pack in reversed(packs) for digest in pack.chunks}
        self._recipes = {digest: recipe for pack in reversed(packs) for digest, recipe in pack.recipes.items()}

    def chunks_of(self, digest: str) -> list[str]:
        return [digest] if digest in self._by_chunk else self._recipes.get(digest, [digest])

    def has_chunk(self, digest: str) -> bool:
        return digest in self._by_chunk

    def __contains__(self, digest: str) -> bool:
        return all(map(self.has_chunk, self.chunks_of(digest)))

    def pack_with(self, chunk: str) -> Pack:
        if chunk not in self._by_chunk:
            raise Damaged("a part of it is missing")
        return self._by_chunk[chunk]

    def chunk(self, digest: str) -> bytes:
        return self.pack_with(digest).chunk(digest)


class PackWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._chunks: dict[str, tuple[int, int]] = {}
        self._size = 0

    def add(self, digest: str, chunk: bytes) -> None:
        """The chunk is compressed."""
        self._chunks[digest] = self._size, len(chunk)
        self._size += len(chunk)
        self._file.write(chunk)

    def finish(self, recipes: dict[str, list[str]]) -> None:
        table = compressed(json.dumps({"chunks": self._chunks, "recipes": recipes}).encode())
        self._file.write(table + len(table).to_bytes(_SIZE_BYTES, "big"))
