"""Waiting until a run may start: those ahead of it have ended, and those that it comes after have succeeded."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable
from functools import partial

from .._backends.base import Backend
from .._job import states
from .._job.errors import Unavailable
from .._job.types import Holder
from .._machine import processes
from .._store import after, files
from .._store.store import Run
from . import on_end
from .background import leave_behind
from .settle import end_hopeless, settle

_GLANCE = 0.2
_RESEND_PAUSE = 5
_LONGEST_PAUSE = 15
_LONGEST_PAUSE_ON_HOST = 2


def blocking_runs(backend: Backend, run: Run) -> list[Run]:
    """The runs that this one still has to wait for. If a predecessor has failed, this one gets its outcome."""
    candidates = [*after.awaited(run), *run.ahead()]
    # Each of them looks after its own predecessors, or a long chain would be walked by all its links.
    records = settle(backend, candidates, with_predecessors=False)
    # Before the failures, or one that comes in between would pass for a success.
    awaited = {each.path for each in after.awaited(run)}
    if after.failure(run):
        end_successors(backend, run)
        return []
    pairs = zip(candidates, records)
    return [other for other, record in pairs if other.path in awaited or record["state"] not in states.FINAL]


def end_successors(backend: Backend, run: Run) -> None:
    """Fail all that can no longer start because of this run, or with it."""
    with contextlib.suppress(files.UnreadableRecord):  # Whoever reads them next does the same.
        if after.failure(run) or (run.read("outcome") or states.succeeded())["state"] != "succeeded":
            end_hopeless(backend, after.closure([run], after.successors)[::-1])


def wait_until_ready(backend: Backend, run: Run, gives_up: Callable[[], bool] = lambda: False) -> bool:
    """Return whether the run is to start."""
    noted, pause = None, _GLANCE
    while not gives_up() and not run.is_cancelled():
        others = blocking_runs(backend, run)
        if run.has("outcome") or not run.has("intent"):
            return False
        if not others:
            return True
        if noted != _message(run, others):
            noted = _message(run, others)
            run.note_waiting(noted)
        # An outcome in the store costs nothing to see, but a scheduler has to be asked, and by each who waits.
        ask_at = time.monotonic() + pause
        while time.monotonic() < ask_at and not (gives_up() or run.is_cancelled()):
            time.sleep(_GLANCE)
            if any(each.has("outcome") for each in (run, *others)):
                break
        pause = min(1.2 * pause, _LONGEST_PAUSE_ON_HOST if backend.can_wait_for(others) else _LONGEST_PAUSE)
    return False


def _message(run: Run, others: list[Run]) -> str:
    predecessors = [other for other in others if other.job.name != run.job.name]
    return after.waiting_message(predecessors) if predecessors else f"queued behind run {others[-1].number}"


def hold(backend: Backend, run: Run, others: list[Run], send: Callable[[], str]) -> None:
    """Leave a process behind that sends the run once the others have ended, for a back end that cannot wait."""
    run.note_waiting(_message(run, others))
    leave_behind(
        run,
        partial(_send_when_ready, type(backend)(backend.site, is_following=True), run, send),
        lambda: run.publish("holder", Holder(process=processes.identity(os.getpid()))),
    )


def _send_when_ready(backend: Backend, run: Run, send: Callable[[], str]) -> None:
    try:
        while wait_until_ready(backend, run):
            try:
                print(send(), file=sys.stderr)
                break
            except Unavailable as error:  # A scheduler that does not answer fails no job.
                run.note_waiting(str(error).rstrip("."))
                time.sleep(_RESEND_PAUSE)
    finally:
        on_end.start([run])
    backend.close()
