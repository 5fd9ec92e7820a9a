"""Building a thing once in a folder, although builders race and are killed, and the file system has no locks.

Each builder works in a folder of its own, which never moves, since a virtual environment holds its own path. The first
to finish publishes `ready.json`, which names that folder. Claims only save work: nothing depends on their being right.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from .._job.typed import TypedDict
from .._job.types import Process
from .._machine import disk, processes
from .._store import files
from .builder import Builder

READY = "ready.json"
_OWN_NAME = re.compile(r"ready\.json|claim-\d+\.json|build-[0-9a-f]{12}")
_BEAT_SECONDS = 5
_SILENT_SECONDS = 120  # NFS may show a file's time a minute late.


class _Ready(TypedDict):
    build: str


class _Claim(TypedDict):
    process: Process
    build: str
    log: str


def built(folder: Path) -> Path | None:
    ready = files.read(folder / READY, _Ready)
    return folder / ready["build"] if ready else None


def is_own(folder: Path) -> bool:
    """Whether `build_once` has made it. A store's root may be a folder in which the user keeps things too."""
    names = files.names_in(folder)
    return folder.is_dir() and (not names or any(map(_OWN_NAME.fullmatch, names)))


def last_use(folder: Path) -> float | None:
    """None if nothing has been built there."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return (folder / READY).stat().st_mtime
    return None


def mark_used(folder: Path) -> bool:
    """Say whether it is there, and if so keep a removal that is under way from deleting it."""
    with contextlib.suppress(FileNotFoundError):
        os.utime(folder / READY)
        return True
    return False


def is_being_built(folder: Path) -> bool:
    return any(_is_at_work(folder / name) for name in files.names_in(folder) if name.startswith("claim-"))


def build_once(folder: Path, build: Callable[[Path], None], builder: Builder) -> Path:
    """Return the folder that has been built. `build` gets an empty one."""
    own = folder / f"build-{os.urandom(6).hex()}"
    number = 1
    while not (done := built(folder)):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        claim = folder / f"claim-{number}.json"
        if files.publish(claim, _Claim(process=processes.identity(os.getpid()), build=own.name, log=str(builder.log))):
            with _beating(claim):
                _build(own, build)
        else:
            _await_rival(claim, builder)
        number += 1
    return done


def _build(own: Path, build: Callable[[Path], None]) -> None:
    try:
        if not built(own.parent):
            own.mkdir()
            build(own)
            files.publish(own.parent / READY, _Ready(build=own.name))
    finally:
        if built(own.parent) != own:
            disk.delete(own)


@contextlib.contextmanager
def _beating(claim: Path) -> Iterator[None]:
    """Other machines cannot see this process, so they go by the claim's time."""
    is_over = threading.Event()

    def beat() -> None:
        while not is_over.wait(_BEAT_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(claim)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
        claim.unlink(missing_ok=True)


def _await_rival(path: Path, builder: Builder) -> None:
    """Show the rival's output, until it has finished, failed or died."""
    offset = None
    while (claim := files.read(path, _Claim)) and not built(path.parent):
        if not _is_at_work(path):
            abandoned = path.parent / claim["build"]
            if processes.is_alive(claim["process"]) is False and built(path.parent) != abandoned:
                with contextlib.suppress(OSError):  # Its installer may still be writing there.
                    disk.delete(abandoned)
            return
        if offset is None:
            builder.say(f"Waiting for the build that another submit has begun on {claim['process']['machine']}")
            offset = 0
        with contextlib.suppress(OSError), open(claim["log"], "rb") as log:
            log.seek(offset)
            builder.show(log.read())
            offset = log.tell()
        time.sleep(0.2)


def _is_at_work(path: Path) -> bool:
    """Whether the builder that has made this claim still runs."""
    claim = files.read(path, _Claim)
    is_alive = processes.is_alive(claim["process"]) if claim else False
    with contextlib.suppress(FileNotFoundError):
        return files.age(path) < _SILENT_SECONDS if is_alive is None else is_alive
    return False
