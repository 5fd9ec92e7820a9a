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
_Result = TypeVar("_Result", bound=Declared)


def once(play: TaskPlay, work: Callable[[], _Result]) -> _Result:
    if len(play.hosts) == 1:
        return work()
    folder, first = _folder(play), next(play.taking_part())
    path = folder / "result"
    # A later host is the first too, if those before it have failed this very task.
    if play.me == first and not path.exists():
        with path.with_name("draft").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            for host in play.idle:  # Their next visit is not to take this result.
                (folder / _digest(host)).touch()
            Path(file.name).rename(path)
            result = work()
            json.dump(result, file)
            return result
    deadline = time.monotonic() + _ARRIVAL_TIMEOUT
    while not path.exists():
        if time.monotonic() > deadline:
            raise Unreachable(f"{first} did not come to this task. To choose the hosts, give the task a `when`.")
        time.sleep(0.02)
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        text = file.read()
    if not text:
        raise Unreachable(f"The task failed for {first}.")
    return cast(_Result, json.loads(text))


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
