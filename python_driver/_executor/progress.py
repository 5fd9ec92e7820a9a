"""The progress bar of a `map`, which shows while the script waits for a result."""

import concurrent.futures
import math
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from ansible_collections.jobyard.core.plugins.module_utils._job.types import State
from rich.console import Console
from rich.live import Live

from .. import _sweeps
from .future import Future

_INTERVAL = 0.25


class Progress:
    def __init__(self, label: str, total: int, message: Callable[[], str]) -> None:
        self._label = label
        self._total = total
        self._message = message
        self._console = Console(stderr=True)

    def wait(self, unread: list[Future[Any]], deadline: float) -> None:
        """Wait for the last future, until the deadline. The bar is gone by then, so the script can print."""
        future = unread[-1]

        def has_waited() -> bool:
            timeout = max(0.0, min(_INTERVAL, deadline - time.monotonic()))
            return bool(concurrent.futures.wait([future], timeout).done) or time.monotonic() >= deadline

        if not self._console.is_interactive:
            concurrent.futures.wait([future], None if deadline == math.inf else max(0, deadline - time.monotonic()))
        elif not has_waited():
            with Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
                while not has_waited():
                    counts: Counter[State] = Counter(map(_state_of, unread))
                    counts["succeeded"] += self._total - len(unread)
                    live.update(_sweeps.progress(self._label, counts, self._message()), refresh=True)


def _state_of(future: Future[Any]) -> State:
    if not future.done():
        return "running" if future.running() else "pending"
    if future.cancelled():
        return "cancelled"
    return "failed" if future.exception() else "succeeded"
