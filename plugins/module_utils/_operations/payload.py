"""Storing what the controller sends along: the runtime and snapshots."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import marshal
import os
import sys
import time
from pathlib import Path

from .._job.errors import InvalidJob, JobError, SnapshotNeeded
from .._job.messages import Archive, Runtime
from .._store import files
from .._store.store import Store


def runtime_path(store: Store, runtime: Runtime) -> Path:
    return store.runtime(f"{runtime['digest']}-{sys.implementation.cache_tag}")


def install_runtime(store: Store, runtime: Runtime) -> Path:
    if not sys.platform.startswith("linux"):
        raise InvalidJob(f"Jobs run on Linux only, and this target runs {sys.platform}.")
    store.create()
    path = runtime_path(store, runtime)
    if _touch(path) and _is_whole_zip(path):
        return path
    import zipfile  # It is needed once, and every call would pay for the import.

    sources = zipfile.ZipFile(io.BytesIO(runtime["sources"]))
    with files.draft_beside(path) as draft:
        with zipfile.ZipFile(draft, "w") as archive:
            for name in (name for name in sources.namelist() if name.endswith(".py")):
                source = sources.read(name)
                archive.writestr(name, source)
                archive.writestr(name + "c", _bytecode(name, source))
        draft.replace(path)
    return path


def _is_whole_zip(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 22))
        return file.read(4) == b"PK\x05\x06"


def leave_runtime(store: Store, runtime: Runtime) -> None:
    """In a store that exists already, so that the next pipe need not send and compile it."""
    path = runtime_path(store, runtime)
    with contextlib.suppress(JobError, OSError):
        if store.exists() and not (path.exists() and _is_whole_zip(path)):
            install_runtime(store, runtime)


def _bytecode(name: str, source: bytes) -> bytes:
    # Python caches nothing for a zip, and every pipe and supervisor starts from this one.
    unchecked_hash = (1).to_bytes(4, "little") + importlib.util.source_hash(source)
    return (
        importlib.util.MAGIC_NUMBER + unchecked_hash + marshal.dumps(compile(source, name, "exec", dont_inherit=True))
    )


def install_snapshot(store: Store, digest: str | None, archive: Archive | None) -> None:
    if digest and not any(map(_touch, store.snapshot_paths(digest))):
        _assemble(store, archive, store.snapshot_folder(digest))


def _touch(path: Path) -> bool:
    """Say whether it is there, and if so keep a removal that is under way from deleting it."""
    with contextlib.suppress(OSError):
        # Some file systems keep whole seconds, and the time has to differ from the one that the removal has seen.
        moment = max(time.time(), path.stat().st_mtime + 1)
        os.utime(path, (moment, moment))
        return True
    return path.exists()


def extract_snapshot(store: Store, digest: str, archive: Archive | None, folder: Path) -> None:
    """Without a change to the store. What that lacks is put together beside the folder."""
    from .._store import snapshots, unpacking  # Every call would pay for the imports.

    if any(path.exists() for path in store.snapshot_paths(digest)):
        with snapshots.read(store, digest) as stored:
            unpacking.extract(stored, folder)
    else:
        _assemble(store, archive, folder.with_name(digest))
        with snapshots.read_folder(folder.with_name(digest)) as assembled:
            unpacking.extract(assembled, folder)


def _assemble(store: Store, archive: Archive | None, folder: Path) -> None:
    if archive is None:
        raise SnapshotNeeded
    from .._store.assembling import assemble  # Every call would pay for its imports.

    assemble(store, archive, folder)
