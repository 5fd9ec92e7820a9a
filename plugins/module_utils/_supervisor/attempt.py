"""One attempt, on whichever seat this node has."""

from __future__ import annotations

from typing import Any

from .._store import files
from .._store.store import Attempt, Run
from .follower import Follower
from .leader import Leader
from .membership import Membership


def take_part(run: Run, attempt: Attempt, membership: Membership) -> tuple[dict[str, Any], bool | None]:
    """Return the outcome, and whether the leader has announced another attempt, if this node has been told."""

    def note_start(**more: Any) -> None:
        attempt.publish("start", {"started_at": files.now(), "hosts": membership.hosts, **more})

    if not membership.leads:
        return Follower(run, membership, note_start).follow()
    return Leader(run, attempt, membership, note_start).lead(), None
