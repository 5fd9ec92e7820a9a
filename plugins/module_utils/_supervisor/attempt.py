"""One attempt, on whichever seat this node has."""

from __future__ import annotations

from typing import Any

from .._job import files
from .._job.store import Attempt, Run
from .follower import Follower
from .leader import Leader
from .seat import Seat


def take_part(run: Run, attempt: Attempt, seat: Seat) -> tuple[dict[str, Any], bool | None]:
    """Return the outcome, and whether the leader has announced another attempt, if this node has been told."""

    def note_start(**more: Any) -> None:
        attempt.publish("start", {"started_at": files.now(), "hosts": seat.hosts, **more})

    if not seat.leads:
        return Follower(run, seat, note_start).follow()
    return Leader(run, attempt, seat, note_start).lead(), None
