"""A point's part in sending the rest of a sweep that goes out in pieces."""

from __future__ import annotations

import contextlib
import os
import time

from ...._job.errors import JobError
from ...._store import files
from ...._store.store import Task
from ...base import Refused
from ...batch.commands import Silence
from .. import endings
from ..batch import Batch
from ..feeding import NEEDS_READER, Feeder, JobNote, Queued, waiting_message
from ..queue import squeue
from .this_job import ThisJob

# How long the last point keeps its allocation for others that are about to leave the queue.
_TIMEOUT = 45
# A requeued job sits out two minutes, so this is a day or more.
_MOST_RETURNS = 720
# With these, room comes and goes with jobs that the user cannot see.
_SHARED_LIMITS = ("Grp", "PerAccount")


class PointFeeder:
    def __init__(self, task: Task, job: ThisJob) -> None:
        self._task = task
        self._pieces = task.whole.pieces
        self._job = job
        self._feeder = Feeder(task, job.commands)

    def note_own_piece(self) -> None:
        """Whoever sent it may not have lived to."""
        end = self._task.position - self._task.slot + int(os.environ["SLURM_ARRAY_TASK_MAX"]) + 1
        self._feeder.note_up_to(end, self._job.receipt())

    def feed_at_start(self) -> None:
        """When the last point that was sent starts, none is left to wait in the queue."""
        with contextlib.suppress(JobError, OSError):
            if self._feeder.has_work and self._task.position == self._pieces.sent() - 1:
                with self._feeder.lease() as is_ours:
                    queued = self._feeder.look() if is_ours else None
                    if queued and not self._is_cancelled(queued):
                        self._fill(queued)

    def feed_at_end(self) -> None:
        """Leave only when some other job will feed, or nothing more can be done from here."""
        deadline = time.monotonic() + _TIMEOUT
        with contextlib.suppress(JobError, OSError):
            outcome = self._task.read("outcome")
            if not self._feeder.has_started or (outcome and outcome["state"] == "cancelled"):
                return
            if files.read(self._feeder.requeue_note, JobNote) == {"job_id": self._job.id}:
                self._feeder.requeue_note.unlink()
            while self._feeder.has_work and not self._try_to_hand_on():
                if time.monotonic() > deadline:
                    self._come_back_later()
                    return
                time.sleep(1)

    def _try_to_hand_on(self) -> bool:
        """False if it is worth another try in a moment."""
        try:
            if self._will_last_point_feed():
                return True
            with self._feeder.lease() as is_ours:
                queued = self._feeder.look()
                if self._is_cancelled(queued) or (is_ours and self._fill(queued)):
                    return True
        except Silence:
            return False
        goes_on = self._task.position in queued.open
        if queued.has_feeder or goes_on or not self._feeder.is_last_to_leave(self._job.id):
            return True
        if not is_ours or queued.open or any(job.id != self._job.id for job in queued.of_ended):
            return False
        return self._when_queue_is_full(queued)

    def _fill(self, queued: Queued) -> bool:
        has_sent = self._feeder.fill(queued)
        if has_sent:
            self._pieces.explain(waiting_message(self._feeder.limit))
        return has_sent

    def _will_last_point_feed(self) -> bool:
        """This costs slurmctld less than a listing of all the user's jobs."""
        last = self._task.whole.task_at(self._pieces.sent() - 1)
        if last.path.exists() or self._pieces.owed():
            return False
        job_id = last.native_ids()[0]
        try:
            job = squeue(self._job.commands, None, job_id, timeout=10).get(job_id)
        except Silence:  # Slurm has forgotten it, perhaps.
            return False
        return bool(job and job.state == "PENDING" and not job.reason.startswith("JobHeld"))

    def _is_cancelled(self, queued: Queued) -> bool:
        """Then the whole sweep may be, and a further piece would bring it back to life."""
        own = [job for _, job in queued.jobs if job.id == self._job.id]
        ending = endings.interruption(own[0], self._job.restarts) if own else None
        return ending is not None and ending["state"] == "cancelled"

    def _when_queue_is_full(self, queued: Queued) -> bool:
        """This job is all that is left of the sweep, and could send nothing."""
        feeder = self._feeder
        if feeder.refusal is None:
            return False
        if feeder.other_refusal:
            self._pieces.explain(f"the nodes cannot send further points, {NEEDS_READER} ({feeder.other_refusal})")
            return isinstance(feeder.refusal, Refused)
        if len(queued.of_user) > 1 or any(kind in feeder.limit for kind in _SHARED_LIMITS):
            self._come_back_later()
        else:
            self._pieces.explain(f"{feeder.limit} leaves no room for a point to send further points, {NEEDS_READER}")
        return True

    def _come_back_later(self) -> None:
        """A requeued job keeps its place under the limit, and holds no node meanwhile."""
        batch = Batch(self._task)
        would_wipe_log = batch.has_own_log and batch.options.get("open-mode", "append") != "append"
        if self._task.has("outcome") and self._job.restarts < _MOST_RETURNS and not would_wipe_log:
            files.replace(self._feeder.requeue_note, JobNote(job_id=self._job.id))
            if self._job.requeue():
                return
            self._feeder.requeue_note.unlink(missing_ok=True)
        self._pieces.explain(f"{waiting_message(self._feeder.limit)}, {NEEDS_READER}")
