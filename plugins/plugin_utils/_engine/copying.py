"""Copying files from a host into a fetched folder, in flat memory."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.messages import READ_FILES, ReadFilesRequest
from ...module_utils._store.files import draft_beside
from .fetched_folder import FetchedFolder, WantedFile
from .play import Call

_PIECE_BYTES = 4 << 20
_MOST_FILES_A_REQUEST = 1000


def copy_files(call: Call, host: str, files: list[WantedFile], folder: FetchedFolder) -> None:
    def read(pieces: list[tuple[str, int, int]]) -> list[bytes]:
        call.report.check()
        return call.play.host(host).ask(READ_FILES, ReadFilesRequest(pieces=pieces))["contents"]

    for batch in _batches(files):
        beginnings = read([(file["path"], 0, min(file["size"], _PIECE_BYTES)) for file in batch])
        for file, beginning in zip(batch, beginnings, strict=True):
            path = folder.path / file["name"]
            if folder.path.resolve() not in (path.parent.resolve() / path.name).parents or path.name == "..":
                raise InvalidJob(f"{file['name']} would be written outside {folder.path}.")
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft_beside(path) as draft:
                with draft.open("wb") as copy:
                    copy.write(beginning)
                    for offset in range(_PIECE_BYTES, file["size"], _PIECE_BYTES):
                        copy.write(read([(file["path"], offset, _PIECE_BYTES)])[0])
                draft.chmod(file["mode"] & 0o755 | 0o600)
                os.utime(draft, ns=(file["mtime_ns"], file["mtime_ns"]))
                folder.put(draft, file["name"], file)


def _batches(files: list[WantedFile]) -> Iterator[list[WantedFile]]:
    """Group small files so that they share a round trip. A large one stands alone."""
    batch: list[WantedFile] = []
    size = 0
    for file in files:
        if batch and (size + file["size"] > _PIECE_BYTES or len(batch) == _MOST_FILES_A_REQUEST):
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += file["size"]
    yield batch
