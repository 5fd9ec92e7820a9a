"""Listing the jobs again and again. Each host is asked at its own pace, so a silent one holds up no other."""

from __future__ import annotations

import dataclasses
import time
from concurrent.futures import Future, wait
from functools import partial

from ...module_utils._job.errors import JobError
from .play import Call, Result
from .reading import list_jobs
from .threads import in_background

_TICK = 1
_LONGEST_PAUSE = 10
# The transport takes much longer to give a frozen connection up, and until then its rows would pass for fresh.
_OVERDUE = 10


def watch(call: Call) -> Result:
    """It ends when the caller leaves."""
    hosts = [_WatchedHost(call, name) for name in call.hosts]
    wait([host.answer for host in hosts], timeout=_TICK)
    while True:
        for host in hosts:
            host.go_on()
        call.report.watched({host.name: host.trouble for host in hosts if host.trouble})
        time.sleep(_TICK)


class _WatchedHost:
    def __init__(self, call: Call, name: str) -> None:
        self.name = name
        self.trouble = ""
        self._call = dataclasses.replace(call, hosts=[name])
        self._ask()

    def _ask(self) -> None:
        self._asked_at = time.monotonic()
        self._next_at: float | None = None
        self.answer: Future[Result] = in_background(partial(list_jobs, self._call, is_watching=True, with_gpus=True))

    def go_on(self) -> None:
        now = time.monotonic()
        if self._next_at is not None:
            if now >= self._next_at:
                self._ask()
        elif self.answer.done():
            try:
                self.answer.result()
                # Many jobs take long to read, and a login node has other users.
                self.trouble, self._next_at = "", now + min(now - self._asked_at, _LONGEST_PAUSE)
            except JobError as error:
                self.trouble, self._next_at = str(error), now + _LONGEST_PAUSE
        elif now - self._asked_at > _OVERDUE:
            self.trouble = self.trouble or f"{self.name} has not answered for more than {_OVERDUE} seconds."
