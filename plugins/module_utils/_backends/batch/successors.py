"""The job that carries a run on: a spare that waits in the queue, or this one, requeued."""

from __future__ import annotations

import contextlib
import sys
from typing import cast

from ..._job import states
from ..._job.errors import JobError
from ..._job.types import Outcome, Reason
from ..._store import after
from ..._store.store import Attempt, Run, Task
from .this_job import ThisJob


class Successors:
    def __init__(self, run: Run, job: ThisJob) -> None:
        self._run = run
        self._job = job

    def queue_spare(self) -> None:
        """Do it at the start: if a node fails, nobody will be left to. The spare is cancelled if it is not needed."""
        # A sweep has too many points for each to trouble the scheduler, unless something goes wrong with it.
        if self._run.whole.matrix:
            return
        outcomes, retry = self._run.attempt_outcomes(), self._run.current_spec().get("retry", {})
        reasons = cast("list[Reason]", list(retry))
        if any(self._run.earns_attempt([*outcomes, states.failed(reason, "")]) for reason in reasons):
            self._queue()

    def secure(self, attempt: Attempt, outcome: Outcome) -> None:
        """See to it that there is one, for an attempt that has earned another."""
        if outcome.get("was_requeued") or attempt.has("own-requeue") or attempt.has("left-to-feeder"):
            return
        # Only a requeued task stays within its array's limit.
        if (self._job.prefers_requeue or "parallel" in self._run.intent["spec"]) and self.requeue(attempt):
            return
        # Some sites let no node submit, and others allow one job at a time.
        if not self._queue() and not self.requeue(attempt):
            self.leave_to_feeder()

    def leave_to_feeder(self) -> bool:
        """A sweep that fills the queue sends the point again as soon as there is room."""
        if not (isinstance(self._run, Task) and self._run.is_fed):
            return False
        self._run.whole.pieces.owe(self._run.position)
        self._run.attempts()[-1].publish("left-to-feeder", {})
        return True

    def submit(self, behind: list[str]) -> str | None:
        if not self._job.can_submit:
            return None
        try:
            receipt = self._job.commands.submit_again(self._run, behind)
        except JobError as error:
            print(error, file=sys.stderr, flush=True)
            return None
        self._run.note_submission(receipt["native_id"], by=self._job.id)
        return receipt["native_id"]

    def _queue(self) -> bool:
        if any(receipt["by"] == self._job.id for receipt in self._run.later_submissions()):
            return True
        successor = self.submit(behind=[self._job.id])
        if successor:
            self._hold_back_later_runs(successor)
        return bool(successor)

    def requeue(self, attempt: Attempt) -> bool:
        if not self._job.requeue():
            return False
        attempt.publish("own-requeue", {})  # Unlike one that the program asks for, it is paid for by `retry`.
        return True

    def _hold_back_later_runs(self, successor: str) -> None:
        """They would step aside by themselves, but only after waiting for an allocation."""
        if len(self._run.intent["tasks"]) > 1:
            return
        queued = [later for later in self._run.job.runs() if later.number > self._run.number]
        for later in [*queued, *after.successors(self._run)]:
            if not later.has("outcome"):
                with contextlib.suppress(JobError):
                    for job_id in later.native_ids()[-1:]:
                        self._job.commands.add_dependency(job_id, successor)
