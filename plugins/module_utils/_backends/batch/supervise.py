"""The supervisor as a job's batch script: claim an attempt, carry it out, and end the run or hand it on."""

from __future__ import annotations

import sys
import time
from abc import ABC, abstractmethod
from functools import partial
from pathlib import Path

from ..._job.types import Claim, Outcome
from ..._operations import on_end
from ..._operations.queueing import blocking_runs, end_successors
from ..._store import disk_reserve, end_hook, files, inputs, sharing
from ..._store.store import Attempt, Run, Task
from ..._supervisor.keeper import Keeper
from .backend import BatchBackend
from .chain import Chain, fence_off, with_forgotten
from .commands import Silence
from .dialect import Dialect
from .queue import Listing
from .successors import Successors
from .this_job import ThisJob

_LEAST_HOOK_SECONDS = 10


def part_at(run_path: str, dialect: type[Dialect], slot: int | None, array: int = 0) -> Run:
    """The run, or that task of it which has this place in an array."""
    run = Run(Path(run_path))
    if slot is None:
        return run
    if not run.has_tasks:  # One task would run, and its outcome would pass for that of all.
        run.finish(dialect(run.intent["site"]).unasked_array())
        sys.exit(1)
    position = array * run.intent.get("array_size", 0) + slot - run.intent.get("first_slot", 0)
    return run.one_task(run.intent["tasks"][position] if run.matrix else slot)


def exit_code_of(outcome: Outcome | None) -> int:
    """The scheduler's own record should agree with ours."""
    return 0 if outcome is None or outcome["state"] == "succeeded" else outcome.get("exit_code") or 1


class BatchJob(ABC):
    def __init__(self, run: Run, job: ThisJob, backend: BatchBackend) -> None:
        self._run = run
        self._job = job
        self._backend = backend
        self._keeper = Keeper(run, job.node)
        self._commands = job.commands
        self._successors = Successors(run, job)

    @abstractmethod
    def _see_through(self, attempt: Attempt) -> Outcome:
        """Run an attempt on the allocation's nodes, until nothing of it is left."""

    @abstractmethod
    def _kill_wait(self) -> float:
        """The seconds between the scheduler's signal to stop and its KILL."""

    def _is_too_small(self) -> bool:
        """Whether this job has made way for a larger one."""
        return False

    def _outputs(self) -> list[tuple[str, int]]:
        """Where the scheduler may say why it has killed the job, and from which byte on."""
        return []

    def _work(self, attempt: Attempt | None) -> Outcome | None:
        return self._carry_out(attempt) if attempt else None

    def supervise(self) -> Outcome | None:
        """Return the attempt's outcome, or None if this job turned out to have nothing to do."""
        attempt = self._claim()
        on_end.wait_for(on_end.started)  # Or the attempt would end other runs' hooks with its own processes.
        outcome = self._work(attempt)
        if end_hook.is_due_here(self._run) and not (attempt and self._is_kill_near(attempt)):
            on_end.start([self._run.whole])
        on_end.wait_for(on_end.started)  # The scheduler ends all that the batch script leaves.
        if outcome and self._run.intent["snapshot"]:
            self._share()
        return outcome

    def _is_kill_near(self, attempt: Attempt) -> bool:
        """A hook runs at most once, so one that would be cut short is better left to whoever reads the run next."""
        if not attempt.has("interruption"):
            return False
        kill_wait = self._kill_wait()
        return kill_wait - files.age(attempt.path / "interruption.json") < min(_LEAST_HOOK_SECONDS, kill_wait / 2)

    def _share(self) -> None:
        """An array's tasks have one folder, and a sweep has one above its points'. Those wait for the whole run."""
        whole = self._run.whole
        for run in [self._run, whole] if whole.matrix else [whole]:
            outcome = run.read("outcome")
            if outcome and outcome["state"] == "succeeded":
                sharing.share(run, lambda: self._keeper.was_terminated)

    def _carry_out(self, attempt: Attempt) -> Outcome:
        outcome = self._see_through(attempt)
        with_retries = partial(disk_reserve.when_space_allows, gives_up=self._run.is_cancelled)
        with_retries(partial(attempt.end, outcome))
        if attempt.has("fence"):  # Another carries the run on, and may do so under this job's id.
            return outcome
        if self._run.earns_attempt(self._run.attempt_outcomes()):
            self._successors.secure(attempt, outcome)
            return outcome
        with_retries(partial(self._run.finish, outcome))
        # A job that has been requeued would come back only to find the outcome.
        spare = [each for each in self._run.native_ids() if each != self._job.id or outcome.get("was_requeued")]
        end_successors(self._backend, self._run.whole)
        self._commands.cancel(spare[-2:], None)
        return outcome

    def _claim(self) -> Attempt | None:
        """An id may be started again, and a submit may be accepted late, so nothing is taken for granted."""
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
                    self._commands.cancel([each for each in chain.ids[-1:] if each != self._job.id], None)
                    return None
                if self._steps_aside():
                    return None
            except Silence:
                time.sleep(10)
                continue
            if not inputs.settle_or_fail(run):
                end_successors(self._backend, run.whole)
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
        return with_forgotten(self._commands.listing(None), [chain], self._commands)

    def _steps_aside(self) -> bool:
        """Go back into the queue if a run in the way is still active, as when it has gone on to a further attempt."""
        active = blocking_runs(self._backend, self._run.whole)
        if not active:
            return self._run.whole.has("outcome")
        ids = self._backend.live_ids(active)
        if not ids or not self._successors.submit(behind=ids):
            raise Silence("there is nothing to queue behind, so wait here")
        return True
