"""One attempt, with this node as its leader or as a member."""

from __future__ import annotations

from .._job.types import MachineGroup, Outcome, Start
from .._store import files
from .._store.store import Attempt, Run
from .follower import Follower
from .leader import Leader
from .membership import Membership


def take_part(run: Run, attempt: Attempt, membership: Membership) -> tuple[Outcome, bool | None]:
    """Return the outcome, and whether the leader has announced another attempt, if this node has been told."""

    def note_start(machines: list[MachineGroup] | None = None) -> None:
        start: Start = {"started_at": files.now(), "hosts": membership.hosts}
        if machines is not None:
            start["machines"] = machines
        if membership.gpus:
            start["gpus"] = membership.gpus.by_host
        attempt.publish("start", start)

    if not membership.leads:
        return Follower(run, membership, note_start).follow()
    return Leader(run, attempt, membership, note_start).lead(), None
