"""A limit on the CPU time of a piece of code. Waiting, as for a lookup's program, does not count."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator
from typing import NoReturn


class OutOfTime(BaseException):
    """Ansible would wrap an Exception, or turn it into a value."""


@contextlib.contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> NoReturn:
        raise OutOfTime

    earlier = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
