"""Noticing a run's end on the target, for its hooks.on_end, where no supervisor can run that."""

from __future__ import annotations

import contextlib
import time
from functools import partial

from .._backends.base import Backend
from .._job.errors import JobError
from .._store import end_hook
from .._store.store import Run
from .background import leave_behind
from .settle import settle

_LONGEST_PAUSE = 30
# A ticket that has expired, for one, does not come back by itself. The hook then waits for the user's next call.
_GIVE_UP_AFTER = 24 * 3600


def is_needed(backend: Backend, run: Run) -> bool:
    return backend.needs_end_watcher and end_hook.is_due_here(run)


def leave(backend: Backend, run: Run) -> None:
    if is_needed(backend, run) and not run.has("outcome"):
        leave_behind(run, partial(_watch, type(backend)(backend.site, is_following=True), run))


def _watch(backend: Backend, run: Run) -> None:
    """Settling starts the hook."""
    pause, known_at = 1.0, time.monotonic()
    with contextlib.closing(backend):
        while run.has(end_hook.OWED) and time.monotonic() - known_at < _GIVE_UP_AFTER:
            time.sleep(pause)
            pause = min(1.1 * pause, _LONGEST_PAUSE)
            with contextlib.suppress(JobError, OSError):
                if run.has(end_hook.OWED) and settle(backend, [run])[0]["state"] != "unknown":
                    known_at = time.monotonic()
