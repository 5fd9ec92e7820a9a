"""Keeping a job alive after its supervisor was killed, until the ranks have been stopped.

Once a job's first process has gone, Grid Engine kills the others on all nodes, the sentinel included. It does so in
one pass, which misses a process that is forked meanwhile. That one would run on beside the next attempt.
"""

from __future__ import annotations

import os
import signal
import time
from typing import NoReturn

from ..._machine import processes
from ..._supervisor import tree


def fork_supervisor(patience: float) -> None:
    """Return in a child. This process ends as the child does, but after a kill waits up to `patience` for the rest."""
    tree.adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it were ignored, the child's exit code would be lost.
    supervisor = os.fork()
    if supervisor:
        _outlast(supervisor, patience)


def _outlast(supervisor: int, patience: float) -> NoReturn:
    # Grid Engine signals the whole process group, but a site's terminate_method may know only this pid.
    signal.signal(signal.SIGTERM, lambda *_: processes.send([supervisor], signal.SIGTERM))
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGTERM})
    _, status = os.waitpid(supervisor, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if os.WIFEXITED(status):
        os._exit(os.WEXITSTATUS(status))
    deadline = time.monotonic() + patience
    while not tree.is_empty() and time.monotonic() < deadline:
        list(tree.reap())
        time.sleep(0.05)
    number = os.WTERMSIG(status)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os.kill(os.getpid(), number)  # So that accounting names the true cause.
    os._exit(128 + number)
