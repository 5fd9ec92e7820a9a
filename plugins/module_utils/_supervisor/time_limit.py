"""When an attempt is warned, and when it is stopped. A later submit or the scheduler may move both."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable

from .._job.units import seconds
from .._store.files import UnreadableRecord
from .._store.store import Run
from .loop import Loop
from .scheduler import Scheduler, TimeAccount

# A scheduler is asked before each event, and now and then in between, in case its limit has been lowered.
_SHORTEST_PAUSE = 10
_LONGEST_PAUSE = 300
# It counts in whole seconds, so a smaller change is rounding.
_ROUNDING = 2


class TimeLimit:
    def __init__(
        self,
        loop: Loop,
        run: Run,
        scheduler: Scheduler,
        on_warning: Callable[[str | None], None],
        on_limit: Callable[[str], None],
    ) -> None:
        self._loop = loop
        self._run = run
        self._scheduler = scheduler
        self._on_warning = on_warning
        self._on_limit = on_limit
        self._spec = run.current_spec()
        self._account: TimeAccount | None = None
        self._asked_at = -math.inf
        self._has_warned = False

    def seconds_to_work(self) -> int | None:
        """JOB_TIME_SEC. Call it once, before setup."""
        self._ask()
        limit = min(self._own_limit(), self._account.limit if self._account else math.inf)
        return None if limit == math.inf else max(0, round(limit - self._before()))

    def start(self) -> None:
        self._started_at = time.monotonic()
        if self._started_at - self._asked_at > _ROUNDING:
            self._ask()
        self._first_account = self._account
        self._check()

    def _check(self) -> None:
        earlier = self._spec
        with contextlib.suppress(UnreadableRecord):  # Over NFS, a file that has just been replaced can be stale.
            self._spec = self._run.current_spec()
        if self._spec != earlier or time.monotonic() >= min(self._next_event(), self._next_question()):
            self._ask()
        is_warning_due = time.monotonic() >= self._warning_at()
        if is_warning_due and not self._has_warned:
            self._on_warning(self._spec["checkpoint"].get("signal"))
        self._has_warned = is_warning_due
        if time.monotonic() >= self._own_end():
            self._on_limit(self._spec["time"])
        else:
            self._loop.after(min(1, self._next_event() - time.monotonic()), self._check)

    def _ask(self) -> None:
        if "time" not in self._spec and "checkpoint" not in self._spec:
            return
        known, account = self._account, self._scheduler.time_account()
        self._asked_at = time.monotonic()
        if account and known and abs(account.ends_at - known.ends_at) < _ROUNDING:
            account = account._replace(ends_at=known.ends_at, began_at=known.began_at)
        self._account = account or known

    def _own_limit(self) -> float:
        """Infinite where the scheduler's limit is the one that counts."""
        limit = seconds(self._spec["time"]) if "time" in self._spec else math.inf
        if self._account and (self._account.is_raised or self._account.limit <= limit):
            return math.inf
        return limit

    def _own_end(self) -> float:
        suspended = (
            self._account.began_at - self._first_account.began_at if self._account and self._first_account else 0
        )
        return self._started_at + suspended + self._own_limit()

    def _before(self) -> int:
        return seconds(self._spec["checkpoint"]["before"]) if "checkpoint" in self._spec else 0

    def _warning_at(self) -> float:
        if "checkpoint" not in self._spec:
            return math.inf
        return min(self._own_end(), self._account.ends_at if self._account else math.inf) - self._before()

    def _next_event(self) -> float:
        return self._own_end() if self._has_warned else min(self._warning_at(), self._own_end())

    def _next_question(self) -> float:
        if "checkpoint" not in self._spec:
            return math.inf
        # A sweep has too many points for each to ask often.
        pause = self._before() / 2 if self._run.task is None else _LONGEST_PAUSE
        return self._asked_at + min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
