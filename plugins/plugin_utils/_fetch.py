"""Bringing a run's outputs to the controller."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..module_utils._job import files
from ..module_utils._job.errors import InvalidJob
from ._remote import Remote
from ._report import Report

_BATCH_BYTES = 4 << 20
_BATCH_NAME_BYTES = 20_000  # The paths travel in one argument.


def destination(parent: Path, name: str) -> Path:
    folder = parent / name
    # The marker keeps fetched files out of later snapshots, and would do the same to a folder of the user's.
    if (
        folder.exists()
        and not (folder / files.IGNORE_MARKER).exists()
        and (not folder.is_dir() or any(folder.iterdir()))
    ):
        raise InvalidJob(f"{folder} exists and was not made by a fetch. Fetch into another folder, as with -o results.")
    return folder


def fetch(remote: Remote, report: Report, listing: dict[str, Any], wanted: list[dict[str, Any]], folder: Path) -> bool:
    """Fetch those of the wanted files that differ from their copies, and say whether there were any."""
    stale = [file for file in wanted if not _is_current(folder / file["name"], file)]
    if remote.task.check_mode or not stale:
        return bool(stale)
    report.status(f"Fetching {sum(file['size'] for file in stale) / 2**20:.1f} MiB from {remote.host}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / files.IGNORE_MARKER).touch()
        for batch in _batches(stale):
            _fetch_batch(remote, listing, batch, folder)
    except OSError as error:
        raise InvalidJob(f"{error.filename or folder}: {error.strerror}.") from None
    return True


def _is_current(path: Path, file: dict[str, Any]) -> bool:
    return path.is_file() and (path.stat().st_size, path.stat().st_mtime_ns) == (file["size"], file["mtime_ns"])


def _batches(wanted: list[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """Group small files so that they share a round trip. A large one stands alone."""
    batch: list[dict[str, Any]] = []
    size = name_bytes = 0
    for file in wanted:
        size, name_bytes = size + file["size"], name_bytes + len(ascii(file["path"])) + 20
        if batch and (size > _BATCH_BYTES or name_bytes > _BATCH_NAME_BYTES):
            yield batch
            batch, size, name_bytes = [], file["size"], len(ascii(file["path"]))
        batch.append(file)
    yield batch


def _fetch_batch(remote: Remote, listing: dict[str, Any], batch: list[dict[str, Any]], folder: Path) -> None:
    def read(pieces: list[tuple[str, int, int]]) -> list[bytes]:
        reply = remote.ask_runtime(listing, "pieces", pieces=pieces)
        return [base64.b64decode(piece) for piece in reply["pieces"]]

    is_large = batch[0]["size"] > _BATCH_BYTES
    contents = [b""] if is_large else read([(file["path"], 0, file["size"]) for file in batch])
    for file, content in zip(batch, contents, strict=True):
        path = folder / file["name"]
        if folder.resolve() not in (path.parent.resolve() / path.name).parents or path.name == "..":
            raise InvalidJob(f"{file['name']} would be written outside {folder}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.draft_beside(path) as draft:
            remote_path = file["path"]
            # sftp and scp read wildcards and quotes in a path.
            if is_large and remote.can_download and all(each.isalnum() or each in "/._-+=@,%" for each in remote_path):
                remote.download(remote_path, draft.absolute())
            else:
                with draft.open("wb") as copy:
                    copy.write(content)
                    for offset in range(0, file["size"] if is_large else 0, _BATCH_BYTES):
                        copy.write(read([(file["path"], offset, _BATCH_BYTES)])[0])
            draft.chmod(file["mode"] & 0o755 | 0o600)
            os.utime(draft, ns=(file["mtime_ns"], file["mtime_ns"]))
            draft.replace(path)
