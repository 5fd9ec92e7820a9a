"""Leaving a process behind on the target, to work for a run after the call has ended."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import NoReturn

from .._machine import processes
from .._store import files
from .._store.store import Run


def leave_behind(run: Run, work: Callable[[], object], claim: Callable[[], bool] = lambda: True) -> None:
    """The new process does the work if it gets the claim. This returns once it has tried."""
    is_ready, ready = os.pipe()  # It closes when the process has detached.
    child = os.fork()
    if not child:
        _stay_behind(run, work, claim)
    os.close(ready)
    with open(is_ready, "rb") as pipe:
        pipe.read()
    os.waitpid(child, 0)


def _stay_behind(run: Run, work: Callable[[], object], claim: Callable[[], bool]) -> NoReturn:
    try:
        os.setsid()
        if not os.fork() and claim():
            processes.detach(files.open_private(str(run.supervisor_log), os.O_WRONLY | os.O_CREAT | os.O_APPEND))
            sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
            work()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)
