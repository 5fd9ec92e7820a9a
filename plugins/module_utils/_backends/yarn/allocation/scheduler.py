"""What YARN and the HDFS token mean for the leader of one attempt."""

from __future__ import annotations

import math
import os
import time

from ...._job import states
from ...._job.types import Outcome
from ...._store.store import Attempt
from ...._supervisor.scheduler import Scheduler, TimeAccount
from ..wire.protocol import Container
from .contact import Contact
from .context import ContainerContext


def token_timeout() -> Outcome:
    return states.failed("timeout", "reached the end of its HDFS token's life; run it again to get a new token")


class YarnScheduler(Scheduler):
    def __init__(
        self, context: ContainerContext, contact: Contact, attempt: Attempt, containers: list[Container]
    ) -> None:
        self._contact = contact
        self._attempt = attempt
        self._containers = {os.environ["CONTAINER_ID"], *(each.id for each in containers)}
        now, left = time.monotonic(), context.seconds_left()
        self._account = TimeAccount(left, now + left, now, is_raised=False) if left < math.inf else None

    def is_job_running(self) -> bool:
        """A NodeManager may take long to fetch a container's archives. If the container ends, YARN says so."""
        return not self._attempt.has("start")

    def time_account(self) -> TimeAccount | None:
        return self._account

    def is_about_to_preempt(self) -> bool:
        return bool(self._containers & self._contact.scheduler.to_be_preempted)
