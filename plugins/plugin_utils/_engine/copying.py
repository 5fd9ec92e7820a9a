"""Copying files from a host, in flat memory."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TypedDict, TypeVar

from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.messages import READ_FILES, ReadFilesRequest
from ...module_utils._store.files import draft_beside
from .fetched_folder import FetchedFolder, WantedFile
from .play import Call

_PIECE_BYTES = 4 << 20
_MOST_FILES_A_REQUEST = 1000


class _OnHost(TypedDict):
    path: str
    size: int


_File = TypeVar("_File", bound=_OnHost)


def copy_files(call: Call, host: str, files: list[WantedFile], folder: FetchedFolder) -> None:
    for file, pieces in contents_of(call, host, files):
        path = folder.path / file["name"]
        if folder.path.resolve() not in (path.parent.resolve() / path.name).parents or path.name == "..":
            raise InvalidJob(f"{file['name']} would be written outside {folder.path}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_beside(path) as draft:
            with draft.open("wb") as copy:
                copy.writelines(pieces)
            draft.chmod(file["mode"] & 0o755 | 0o600)
            os.utime(draft, ns=(file["mtime_ns"], file["mtime_ns"]))
            folder.put(draft, file["name"], file)


def contents_of(call: Call, host: str, files: list[_File]) -> Iterator[tuple[_File, Iterator[bytes]]]:
    def read(pieces: list[tuple[str, int, int]]) -> list[bytes]:
        call.report.check()
        return call.play.host(host).ask(READ_FILES, ReadFilesRequest(pieces=pieces))["contents"]

    def pieces_of(file: _File, beginning: bytes) -> Iterator[bytes]:
        yield beginning
        for offset in range(_PIECE_BYTES, file["size"], _PIECE_BYTES):
            yield read([(file["path"], offset, _PIECE_BYTES)])[0]

    for batch in _batches(files):
        beginnings = read([(file["path"], 0, min(file["size"], _PIECE_BYTES)) for file in batch])
        for file, beginning in zip(batch, beginnings, strict=True):
            yield file, pieces_of(file, beginning)


def _batches(files: list[_File]) -> Iterator[list[_File]]:
    """Group small files so that they share a round trip. A large one stands alone."""
    batch: list[_File] = []
    size = 0
    for file in files:
        if batch and (size + file["size"] > _PIECE_BYTES or len(batch) == _MOST_FILES_A_REQUEST):
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += file["size"]
    yield batch
