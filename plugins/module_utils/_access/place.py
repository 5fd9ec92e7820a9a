"""Where in a run a shell is opened, or a port is reached."""

from __future__ import annotations

from typing import NamedTuple

from .._store.store import Run


class Place(NamedTuple):
    run: Run  # Of a sweep, the point.
    attempt: int
    node: int
    is_running: bool
    is_in_allocation: bool = False  # A scheduler has started this process, and given it the job's devices.

    def has_ended(self) -> bool:
        return self.run.attempt(self.attempt).has("outcome") or self.run.whole.has("outcome")
