"""Leaving a process behind on the target, to work on after the call has ended."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from .._machine import processes
from .._store import files
from .._store.store import Run


def as_orphan(work: Callable[[], object]) -> None:
    """Do the work in a session of its own. This returns once the work has called `processes.detach`, or ended."""
    has_detached, detached = os.pipe()
    child = os.fork()
    if not child:
        _be_orphan(work)
    os.close(detached)
    with open(has_detached, "rb") as pipe:
        pipe.read()
    os.waitpid(child, 0)


def _be_orphan(work: Callable[[], object]) -> NoReturn:
    try:
        os.setsid()
        if not os.fork():
            work()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


def leave_behind(run: Run, work: Callable[[], object], claim: Callable[[], bool] = lambda: True) -> None:
    """A new process does the work for a run if it gets the claim. This returns once it has tried."""
    as_orphan(partial(_work_for, run, work, claim))


def _work_for(run: Run, work: Callable[[], object], claim: Callable[[], bool]) -> None:
    if claim():
        processes.detach(files.open_private(str(run.supervisor_log), os.O_WRONLY | os.O_CREAT | os.O_APPEND))
        sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
        work()
