"""A job as its scheduler shows it, and how jobyard knows its own."""

from __future__ import annotations

from collections import defaultdict
from typing import Dict, NamedTuple

from ..._store.store import Run, Task

_ENDED = frozenset(
    {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"}
)
# It will never run, but stays in the queue until it is cancelled.
STUCK = "STUCK"
# The scheduler has ended it, for the reason given.
DROPPED = "DROPPED"
GIVEN_UP = (STUCK, DROPPED)


class QueuedJob(NamedTuple):
    id: str  # 12, or 12_3 for a task of an array.
    state: str  # PENDING, RUNNING, SUSPENDED, COMPLETING, or one of those above.
    reason: str = ""
    restarts: int = 0
    was_preempted: bool = False
    partition: str = ""
    time_left: str = ""
    comment: str = ""  # It holds the tag.
    expected_start: int | None = None  # In seconds since 1970, for a pending job that has been planned.

    @property
    def is_live(self) -> bool:
        """Releases add states, and one that we do not know may well hold processes."""
        return self.state not in _ENDED and self.state not in GIVEN_UP


Listing = Dict[str, QueuedJob]


def by_task(listing: Listing) -> dict[int | None, Listing]:
    """Split a listing, so that the tasks of a large array do not each search all of it."""
    parts: dict[int | None, Listing] = defaultdict(dict)
    for job_id, job in listing.items():
        task = job_id.partition("_")[2]
        parts[int(task) if task else None][job_id] = job
    return parts


def tag_of(run: Run, array: int | None = None) -> str:
    """The word by which a job is found when its id was never learnt."""
    array = run.array if isinstance(run, Task) else array
    # The arrays of a sweep use the same indices, so only the tag tells their tasks apart.
    suffix = f":{array}:" if array is not None and run.whole.matrix else ""
    return f"jobyard:{run.whole.intent['key']}{suffix}"


def cluster_of(run: Run) -> str | None:
    """None for the login node's own, or if the run has not been sent."""
    receipt = run.whole.read("receipt")
    return receipt.get("cluster") if receipt else None
