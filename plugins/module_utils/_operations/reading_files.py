"""Reading the outputs that a fetch has had listed."""

from __future__ import annotations

from pathlib import Path

from .._backends.base import Backend
from .._job.messages import DigestsReply, DigestsRequest, ReadFilesReply, ReadFilesRequest
from .._store.store import Store
from .._store.unpacking import content_of


def read_files(backend: Backend, store: Store, request: ReadFilesRequest) -> ReadFilesReply:
    contents = []
    for path, offset, size in request["pieces"]:
        with open(path, "rb") as file:
            file.seek(offset)
            contents.append(file.read(size))
    return {"contents": contents}


def digests(backend: Backend, store: Store, request: DigestsRequest) -> DigestsReply:
    return {"digests": [content_of(Path(path).resolve()) for path in request["paths"]]}
