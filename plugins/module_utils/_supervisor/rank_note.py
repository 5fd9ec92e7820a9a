"""What a node's first rank starts in, for a shell beside it.

It holds secrets, so it lies in the supervisor's memory, as a file that only those can open who may read that memory.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import re
import resource
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .._machine import processes
from .._programs.shell.command_line import State
from .._store.store import Run

_CLOSE_ON_EXEC = 1
_LIMITS = range(16)


class RankNote(NamedTuple):
    environment: dict[bytes, bytes]
    state: State
    outside: dict[bytes, bytes]  # What a container's runtime runs with.
    is_complete: bool  # Otherwise the environment is laid over an image's own.


def state_of(folder: Path, after_setup: State | None) -> State:
    """All of it, since a shell inherits nothing from this process."""
    umask = os.umask(0o077)
    os.umask(umask)
    limits = {kind: resource.getrlimit(kind) for kind in _LIMITS}
    if after_setup:
        return State(folder, after_setup.umask, {**limits, **after_setup.limits})
    return State(folder, umask, limits)


def without_ports(
    environment: dict[bytes, bytes], before: dict[bytes, bytes], ports: Iterable[int]
) -> dict[bytes, bytes]:
    """Less what tells the ranks where to meet, since a program in the shell would join them as a second rank."""
    port = re.compile(rb"\b(%s)\b" % b"|".join(b"%d" % each for each in ports))
    added = {name for name, value in environment.items() if before.get(name) != value} | {b"MASTER_PORT"}
    return {name: value for name, value in environment.items() if not (name in added and port.search(value))}


def _name(run: Run, attempt: int, node: int) -> str:
    return f"jobyard-{run.intent['key']}-{run.task}-{attempt}-{node}"


def leave(run: Run, attempt: int, node: int, note: RankNote) -> None:
    """It lasts as long as this process. Many a Python is built without os.memfd_create."""
    create = getattr(ctypes.CDLL(None), "memfd_create", None)
    descriptor = create(_name(run, attempt, node).encode(), _CLOSE_ON_EXEC) if create else -1
    if descriptor < 0:
        return
    state = [_text(os.fsencode(note.state.folder)), note.state.umask, list(note.state.limits.items())]
    with open(descriptor, "w", encoding="ascii", closefd=False) as file:
        json.dump([_texts(note.environment), state, _texts(note.outside), note.is_complete], file)


def path_of(run: Run, attempt: int, node: int) -> Path | None:
    """It goes when the attempt's supervisor does."""
    link = f"/memfd:{_name(run, attempt, node)} (deleted)"
    for pid in processes.pids():
        with contextlib.suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid != os.geteuid():  # Root could read what another user has made up.
                continue
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                if processes.link_of(pid, f"fd/{descriptor}") == link:
                    return Path(f"/proc/{pid}/fd/{descriptor}")
    return None


def find(run: Run, attempt: int, node: int) -> RankNote | None:
    path = path_of(run, attempt, node)
    try:
        return _parsed(path.read_bytes()) if path else None
    except (OSError, ValueError):  # The attempt has just ended, or could not write all of it.
        return None


def _parsed(content: bytes) -> RankNote:
    environment, (folder, umask, limits), outside, is_complete = json.loads(content)
    state = State(Path(os.fsdecode(_bytes(folder))), umask, {kind: (soft, hard) for kind, (soft, hard) in limits})
    return RankNote(_variables(environment), state, _variables(outside), is_complete)


def _text(data: bytes) -> str:
    return data.decode("latin-1")


def _bytes(text: str) -> bytes:
    return text.encode("latin-1")


def _texts(variables: dict[bytes, bytes]) -> dict[str, str]:
    return {_text(name): _text(value) for name, value in variables.items()}


def _variables(texts: dict[str, str]) -> dict[bytes, bytes]:
    return {_bytes(name): _bytes(value) for name, value in texts.items()}
