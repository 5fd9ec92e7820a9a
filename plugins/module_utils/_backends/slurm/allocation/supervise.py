"""The supervisor as the batch script of a Slurm job."""

from __future__ import annotations

import os
import sys

from ...._job import memory
from ...._job.types import Outcome
from ...._store.store import Attempt, Run, Task
from ...._supervisor import sentinel
from ...batch.supervise import BatchJob, exit_code_of, part_at
from .. import settings
from ..backend import Slurm
from ..dialect import SlurmDialect
from . import this_job
from .attempt import SlurmAttempt
from .point_feeder import PointFeeder

_SLURMS_STDERR = 3  # The batch script keeps it there.


def supervise(run_path: str, array: str = "0") -> None:
    slot = os.environ.get("SLURM_ARRAY_TASK_ID")
    run = part_at(run_path, SlurmDialect, None if slot is None else int(slot), int(array))
    with sentinel.posted(this_job.mark()):
        outcome = _SlurmJob(run).supervise()
    sys.exit(exit_code_of(outcome))


class _SlurmJob(BatchJob):
    _job: this_job.ThisJob

    def __init__(self, run: Run) -> None:
        super().__init__(run, this_job.ThisJob(run), Slurm(run.intent["site"]))
        self._keeper_pipe = self._keeper.pass_signals_on()
        self._feeder = PointFeeder(run, self._job) if isinstance(run, Task) and run.is_fed else None

    def supervise(self) -> Outcome | None:
        if self._feeder:
            self._feeder.note_own_piece()
        return super().supervise()

    def _work(self, attempt: Attempt | None) -> Outcome | None:
        if attempt and self._feeder:
            self._feeder.feed_at_start()
        outcome = super()._work(attempt)
        if self._feeder:
            self._feeder.feed_at_end()
        return outcome

    def _see_through(self, attempt: Attempt) -> Outcome:
        return SlurmAttempt(self._run, attempt, self._job, self._keeper).carry_out(self._keeper_pipe)

    def _kill_wait(self) -> float:
        return settings.kill_wait(settings.configuration(self._job.commands, None))

    def _is_too_small(self) -> bool:
        """Make way for a larger job if this one was queued before the run had to climb."""
        outcomes, wanted = self._run.attempt_outcomes(), memory.next_size(self._run) or 0
        has_climbed = wanted > (memory.size_after(self._run.intent, []) or 0)
        if not has_climbed or int(os.environ.get("SLURM_MEM_PER_NODE", "0")) >= wanted:
            return False
        # A site may cap what is asked for, so each size is asked for once.
        is_new = self._run.publish(f"resized-{wanted}", {})
        if not (is_new and (self._successors.submit(behind=[self._job.id]) or self._successors.leave_to_feeder())):
            message = f"{outcomes[-1]['message']}; Slurm would not give it {wanted}M{self._run.last_words()}"
            self._run.finish({**outcomes[-1], "message": message})
        return True

    def _outputs(self) -> list[tuple[str, int]]:
        paths = [os.path.realpath(f"/proc/self/fd/{_SLURMS_STDERR}"), str(self._run.supervisor_log)]
        return [(path, os.path.getsize(path)) for path in paths if os.path.isfile(path)]
