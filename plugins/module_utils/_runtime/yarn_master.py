"""The application master: it sees a run through its attempts, and tells HDFS and YARN how it ended."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from functools import partial
from typing import Any

from .._backends.yarn import staging
from .._backends.yarn.staging import part_of
from .._backends.yarn.wire.protocol import Superseded
from .._backends.yarn.wire.rpc import RpcError
from .._job import files, states
from .._job.errors import JobError
from .._job.store import Attempt
from .yarn_contact import Contact
from .yarn_gang import Gang
from .yarn_place import PATIENCE, Place

_FINAL_STATUS = {"succeeded": "SUCCEEDED", "failed": "FAILED", "cancelled": "KILLED"}


def supervise() -> None:
    try:
        _Master(Place()).supervise()
    except (JobError, Superseded, OSError) as error:
        sys.exit(str(error))  # YARN quotes the last line of stderr in its diagnostics.


class _Master:
    def __init__(self, place: Place) -> None:
        self._place = place
        self._run = place.run
        self._staging = place.staging
        self._contact = Contact(place)
        self._patiently = self._contact.patiently

    def supervise(self) -> None:
        self._contact.beat()
        outcome = self._see_through()
        self._patiently(self._staging.clear_code)
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError, RpcError):
                if self._contact.scheduler.finish(_FINAL_STATUS[outcome["state"]], outcome["message"]):
                    return
            time.sleep(0.2)

    def _see_through(self) -> dict[str, Any]:
        run = self._run
        parts = self._patiently(self._contact.look)
        if "outcome" in parts:
            return self._patiently(partial(self._staging.read, "outcome"))
        attempt = run.attempt(1)
        while True:
            outcome = self._take_turn(attempt, parts)
            if outcome is None:
                return states.cancelled("the submit was given up")
            attempt.end(outcome)
            if not run.earns_attempt(run.attempt_outcomes()):
                return self._publish("outcome", {"ended_at": files.now(), **run.overruled(outcome)})
            attempt = run.attempt(attempt.number + 1)

    def _take_turn(self, attempt: Attempt, parts: set[str]) -> dict[str, Any] | None:
        """Run an attempt, or learn the end of one that an earlier master had. None if nothing more may run."""
        outcome_part = part_of(attempt.number, "outcome")
        if outcome_part in parts:
            return self._patiently(partial(self._staging.read, outcome_part))
        container = os.environ["CONTAINER_ID"]
        application = "_".join(["application", *container.split("_")[-4:-2]])
        own = {"receipt": {"native_id": application}, "master": container}
        claim = self._publish(part_of(attempt.number, "claim"), own)
        if not claim:
            return None
        if claim != own:
            outcome = self._fence(attempt)
        elif staging.SECRETS in self._patiently(partial(self._staging.hdfs.listing, self._staging.code())):
            self._patiently(self._place.read_secrets)
            attempt.publish("claim", claim)
            outcome = Gang(self._place, self._contact, attempt).run()
        else:
            return None
        return self._publish(outcome_part, {"ended_at": files.now(), **outcome})

    def _fence(self, attempt: Attempt) -> dict[str, Any]:
        """The earlier master may still be running, on a node that YARN has given up."""
        self._publish(part_of(attempt.number, "fence"), {"at": files.now()})
        timeouts = self._place.timeouts
        self._contact.idle(timeouts["silence"] + staging.fence_seconds(timeouts))
        return states.failed("lost", "its application master was lost")

    def _publish(self, part: str, content: dict[str, Any]) -> dict[str, Any]:
        return self._patiently(partial(self._staging.publish, part, content))
