"""The scheduler's job that this process is in."""

from __future__ import annotations

from abc import ABC, abstractmethod

from ..._job.types import Receipt
from .dialect import Dialect


class ThisJob(ABC):
    number: str  # Its array's, if it is a task.
    id: str  # As in a listing.
    raw_id: str  # A task may have a number of its own too.
    restarts: int
    node: str
    commands: Dialect
    # Whether a further attempt should come by a requeue, and only failing that by a further job.
    prefers_requeue = False
    can_submit = True  # False where no node ever may.

    def receipt(self) -> Receipt:
        return {"native_id": self.number, "cluster": None}

    @abstractmethod
    def requeue(self) -> bool:
        """See to it that the scheduler starts this job again. False if it will not."""
