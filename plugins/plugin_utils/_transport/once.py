"""Ansible runs a task in a process for each host. The first does the work of all, and the others take its result.

The first waits for nobody, so the number of forks does not matter.
"""

from __future__ import annotations

import fcntl
import hashlib
import itertools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from ...module_utils._job.errors import Unreachable
from ...module_utils._job.typed import Declared
from .play import TaskPlay

_ARRIVAL_TIMEOUT = 120
_HEAD_START = 3  # For the first host, where each goes at its own pace.
_Result = TypeVar("_Result", bound=Declared)


def once(play: TaskPlay, work: Callable[[], _Result]) -> _Result:
    if len(play.hosts) == 1:
        return work()
    folder, first = _folder(play), play.first
    path = folder / "result"
    # A later host is the first too, if those before it have failed this very task.
    is_first = play.me == first
    if not is_first and not _appears(path, _ARRIVAL_TIMEOUT if play.is_in_step else _HEAD_START):
        if play.is_in_step:
            raise Unreachable(f"{first} did not come to this task. To choose the hosts, give the task a `when`.")
        # The first may never come, or be waiting for this very fork.
        play.put_me_first()
        is_first = True
    if is_first and _claim(folder):
        with path.with_name("draft").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            for host in play.idle:  # Their next visit is not to take this result.
                (folder / _digest(host)).touch()
            Path(file.name).rename(path)
            result = work()
            json.dump(result, file)
            return result
    return cast(_Result, json.loads(_result_at(path)))


def _claim(folder: Path) -> bool:
    try:
        (folder / "claim").mkdir()
    except FileExistsError:
        return False
    return True


def _appears(path: Path, timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    return path.exists()


def _result_at(path: Path) -> str:
    if _appears(path, _ARRIVAL_TIMEOUT):
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            if text := file.read():
                return text
    raise Unreachable("The task failed for the host that came first.")


def _folder(play: TaskPlay) -> Path:
    """A task can come round again, as with `until` or `serial`. Each host's nth visit has the nth folder."""
    for visit in itertools.count():
        folder = Path(play.scratch, f"jobyard-{_digest(play.occasion)}-{visit}")
        folder.mkdir(exist_ok=True)
        visited = folder / _digest(play.me)
        if not visited.exists():
            visited.touch()
            break
    return folder


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]
