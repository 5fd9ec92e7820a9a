"""A reader's part in a sweep that goes out in pieces."""

from __future__ import annotations

from ..._job.types import Status
from ..._store.files import UnreadableRecord
from ..._store.store import Run
from ..batch.polling import Polling
from .dialect import SlurmDialect
from .feeding import Feeder


class FeedingPolling(Polling):
    _dialect: SlurmDialect

    def _feed(self, run: Run, sent: int, waits: list[Status | None]) -> Status | None:
        for wait in waits:
            if wait and wait["state"] == "unknown":
                return wait
        try:
            feeder = Feeder(run, self._dialect)
            has_open_points = not all(wait and wait.get("is_owed") for wait in waits)
            outcome = feeder.help_along(sent, has_open_points, self._is_following)
            messages = [wait["message"] for wait in waits[:1] if wait and not feeder.has_started]
            return outcome or {"state": "pending", "message": "; ".join([*messages, run.pieces.why_unsent()])}
        except UnreadableRecord as error:
            return {"state": "unknown", "message": str(error)}
