"""The supervisor as the batch script of a Slurm job: claim an attempt, carry it out, and end the run or hand it on."""

from __future__ import annotations

import os
import sys
import time
from functools import partial
from pathlib import Path

from ...._job import memory
from ...._job.types import Claim, Outcome
from ...._operations import on_end
from ...._operations.queueing import blocking_runs, end_successors
from ...._store import disk_reserve, end_hook, files, inputs, sharing
from ...._store.store import Attempt, Run, Task
from ...._supervisor import sentinel
from ...._supervisor.keeper import Keeper
from .. import settings
from ..backend import Slurm
from ..chain import Chain, fence_off, with_forgotten
from ..commands import Silence
from ..endings import UNASKED_ARRAY
from ..queue import Listing, squeue
from . import this_job
from .attempt import SlurmAttempt
from .point_feeder import PointFeeder
from .successors import Successors

_SLURMS_STDERR = 3  # The batch script keeps it there.
_LEAST_HOOK_SECONDS = 10


def supervise(run_path: str, array: str = "0") -> None:
    slot = os.environ.get("SLURM_ARRAY_TASK_ID")
    run = Run(Path(run_path))
    if slot is not None and not run.has_tasks:  # One task would run, and its outcome would pass for that of all.
        run.finish(UNASKED_ARRAY)
        sys.exit(1)
    if slot is not None:
        position = int(array) * run.intent.get("array_size", 0) + int(slot)
        run = run.one_task(run.intent["tasks"][position] if run.matrix else int(slot))
    with sentinel.posted(this_job.mark()):
        outcome = _BatchJob(run).supervise()
    # Slurm's own record should agree with ours.
    sys.exit(0 if outcome is None or outcome["state"] == "succeeded" else outcome.get("exit_code") or 1)


class _BatchJob:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._job = this_job.ThisJob(run)
        self._keeper = Keeper(run, self._job.node)
        self._keeper_pipe = self._keeper.pass_signals_on()
        self._commands = self._job.commands
        self._slurm = Slurm(run.intent["site"])
        self._successors = Successors(run, self._job)
        self._feeder = PointFeeder(run, self._job) if isinstance(run, Task) and run.is_fed else None

    def supervise(self) -> Outcome | None:
        """Return the attempt's outcome, or None if this job turned out to have nothing to do."""
        if self._feeder:
            self._feeder.note_own_piece()
        attempt = self._claim()
        on_end.wait_for(on_end.started)  # Or the attempt would end other runs' hooks with its own processes.
        if attempt and self._feeder:
            self._feeder.feed_at_start()
        outcome = self._carry_out(attempt) if attempt else None
        if self._feeder:
            self._feeder.feed_at_end()
        if end_hook.is_due_here(self._run) and not (attempt and self._is_kill_near(attempt)):
            on_end.start([self._run.whole])
        on_end.wait_for(on_end.started)  # Slurm ends all that the batch script leaves.
        if outcome and self._run.intent["snapshot"]:
            self._share()
        return outcome

    def _is_kill_near(self, attempt: Attempt) -> bool:
        """A hook runs at most once, so one that Slurm would cut short is better left to whoever reads the run next."""
        if not attempt.has("interruption"):
            return False
        kill_wait = settings.kill_wait(settings.configuration(self._commands, None))
        return kill_wait - files.age(attempt.path / "interruption.json") < min(_LEAST_HOOK_SECONDS, kill_wait / 2)

    def _share(self) -> None:
        """An array's tasks have one folder, and a sweep has one above its points'. Those wait for the whole run."""
        whole = self._run.whole
        for run in [self._run, whole] if whole.matrix else [whole]:
            outcome = run.read("outcome")
            if outcome and outcome["state"] == "succeeded":
                sharing.share(run, lambda: self._keeper.was_terminated)

    def _carry_out(self, attempt: Attempt) -> Outcome:
        outcome = SlurmAttempt(self._run, attempt, self._job, self._keeper).carry_out(self._keeper_pipe)
        with_retries = partial(disk_reserve.when_space_allows, gives_up=self._run.is_cancelled)
        with_retries(partial(attempt.end, outcome))
        if attempt.has("fence"):  # Another carries the run on, and may do so under this job's id.
            return outcome
        if self._run.earns_attempt(self._run.attempt_outcomes()):
            self._successors.secure(attempt, outcome)
            return outcome
        with_retries(partial(self._run.finish, outcome))
        # A job that Slurm has requeued would come back only to find the outcome.
        spare = [each for each in self._run.native_ids() if each != self._job.id or outcome.get("was_requeued")]
        end_successors(self._slurm, self._run.whole)
        self._commands.scancel(spare[-2:], None)
        return outcome

    def _claim(self) -> Attempt | None:
        """Slurm may start an id again, and a submit may be accepted late, so nothing is taken for granted."""
        run, receipt = self._run, self._job.receipt()
        while not run.has("outcome") and not run.whole.has("outcome") and not self._keeper.was_terminated:
            try:
                chain = Chain(run, self._commands)
                if chain.is_stopping():
                    time.sleep(0.5)
                    continue
                if chain.is_in_attempt:
                    listing = self._listing(chain)
                    fence_off([chain] if chain.is_abandoned(listing, is_fresh=True) else [])
                    if not chain.close_attempt(listing, is_fresh=True):
                        if chain.last and chain.last.has("fence"):
                            continue
                        return None
                outcome = chain.outcome_by_files()
                if not outcome and chain.is_requeued and chain.claim["job_id"] != self._job.id:
                    outcome = chain.cancellation_after_requeue(self._listing(chain))
                if outcome:
                    run.finish(outcome)
                    self._commands.scancel([each for each in chain.ids[-1:] if each != self._job.id], None)
                    return None
                if self._steps_aside():
                    return None
            except Silence:
                time.sleep(10)
                continue
            if not inputs.settle_or_fail(run):
                end_successors(self._slurm, run.whole)
                return None
            if isinstance(run, Task):
                run.whole.attempt(1).publish("claim", Claim(receipt=receipt))
                if run.inherits():
                    return None
            if self._is_too_small():
                return None
            if run.whole.attempt(1).read("claim") == {}:  # The submit was given up.
                return None
            attempt = chain.next_attempt
            claim: Claim = {
                "receipt": receipt,
                "job_id": self._job.id,
                "restarts": self._job.restarts,
                "raw_id": self._job.raw_id,
                "outputs": self._outputs(),
            }
            return attempt if attempt.publish("claim", claim) else None
        return None

    def _listing(self, chain: Chain) -> Listing:
        return with_forgotten(squeue(self._commands, None), [chain], self._commands)

    def _steps_aside(self) -> bool:
        """Go back into the queue if a run in the way is still active, as when it has gone on to a further attempt."""
        active = blocking_runs(self._slurm, self._run.whole)
        if not active:
            return self._run.whole.has("outcome")
        ids = self._slurm.live_ids(active)
        if not ids or not self._successors.submit(behind=ids):
            raise Silence("there is nothing to queue behind, so wait here")
        return True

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
        """Where Slurm may say why it has killed the job, and from which byte on."""
        paths = [os.path.realpath(f"/proc/self/fd/{_SLURMS_STDERR}"), str(self._run.supervisor_log)]
        return [(path, os.path.getsize(path)) for path in paths if os.path.isfile(path)]
