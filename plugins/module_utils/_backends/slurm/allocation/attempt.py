"""One attempt as the batch step's keeper sees it through, and what Slurm's part in its end makes of the outcome."""

from __future__ import annotations

import os
import time
from functools import partial

from ...._job import states
from ...._job.types import Outcome
from ...._store import disk_reserve, files
from ...._store.store import Attempt, Run
from ...._supervisor.attempt import take_part
from ...._supervisor.keeper import Keeper
from ...batch.commands import Silence
from ...batch.dialect import forced_requeue
from ...batch.queue import QueuedJob
from ...batch.successors import Successors
from .. import causes, guests, settings
from . import cgroup
from .nodes import Allocation, OomNote, note_oom_kills
from .this_job import ThisJob

# A program may ask for a requeue and exit before Slurm's TERM has come.
_TERM_TIMEOUT = 3


class SlurmAttempt:
    def __init__(self, run: Run, attempt: Attempt, job: ThisJob, keeper: Keeper) -> None:
        self._run = run
        self._attempt = attempt
        self._job = job
        self._keeper = keeper
        self._successors = Successors(run, job)
        self._allocation = Allocation(run, attempt, job)
        self._terms_heeded = 0
        self._retry = run.current_spec().get("retry")

    def carry_out(self, keeper_pipe: int) -> Outcome:
        self._successors.queue_spare()
        try:
            with disk_reserve.reserve(self._run.path):
                membership = self._allocation.membership()._replace(keeper_pipe=keeper_pipe)
                work = partial(take_part, self._run, self._attempt, membership)
                outcome, _ = self._keeper.guard(work, self._watch, membership.scheduler)
        except Silence as silence:
            outcome = states.failed("lost", f"its nodes could not be gathered: {silence}")
        self._allocation.vacate()
        if outcome.get("reason") == "lost" and not self._attempt.has("start"):
            outcome["message"] += self._run.last_words()
        return self._concluded(outcome)

    def _watch(self) -> None:
        # Slurm gives up on a node whose slurmd it cannot reach, and then nobody signals the job there.
        if not self._keeper.was_terminated and (self._attempt.has("fence") or self._allocation.has_lost_its_gang()):
            self._keeper.terminate()
        try:
            self._heed_term()
            retry = self._run.current_spec().get("retry")
            if retry != self._retry:
                self._retry = retry
                self._successors.queue_spare()
        except (OSError, files.UnreadableRecord):  # A file system's passing fault must not end the attempt.
            return

    def _heed_term(self) -> None:
        """TERM has been passed on to the program. Only Slurm knows whether it is a mere warning, or the job's end."""
        if self._keeper.terms_received == self._terms_heeded:
            return
        self._terms_heeded = self._keeper.terms_received
        job = self._ask_slurm()
        if self._job.goes_on(job):
            return
        self._keeper.terminate()
        cause = causes.of_term(self._run, self._attempt, job)
        # Slurm says why it requeues a job only in the job's output, which may be /dev/null.
        if cause.get("is_free") and self._job.has_lost_a_node():
            cause = forced_requeue(self._run, {**cause, "message": causes.NODE_FAILED})
        # Slurm's KILL may come before the ranks have stopped, and take this process too.
        if self._attempt.publish("interruption", cause) and self._run.earns_attempt(
            [*self._run.attempt_outcomes(), cause]
        ):
            self._successors.secure(self._attempt, cause)

    def _ask_slurm(self) -> QueuedJob | None:
        """Our own cancel outranks whatever it would say, and needs no slurmctld."""
        return None if self._run.is_cancelled() else self._job.as_slurm_has_it()

    def _concluded(self, outcome: Outcome) -> Outcome:
        """Slurm signals the ranks itself, so how they exited says nothing about why, and even 0 is no success."""
        was_signalled = outcome.pop("was_signalled", False)
        job = self._ask_slurm()
        if job and job.restarts > self._job.restarts:
            deadline = time.monotonic() + _TERM_TIMEOUT
            while not self._keeper.terms_received and time.monotonic() < deadline:
                time.sleep(0.05)
        disk_reserve.when_space_allows(self._heed_term, gives_up=self._run.is_cancelled)
        cause = causes.of_end(self._run, self._attempt, job)
        if cause and self._job.goes_on(job) and not self._attempt.has("interruption"):
            is_finished = outcome["state"] == "succeeded" and self._has_finished_unannounced(was_signalled)
            cause = None if is_finished else self._preempted_in_grace_time(cause)
        if outcome["state"] == "succeeded":
            cause = cause or self._run.cancellation()
        else:
            cause = causes.killed_for_memory(self._attempt) or cause
        if cause is None:
            return self._with_oom_kills(outcome)
        if cause.get("reason") == outcome.get("reason") == "timeout":
            return {**cause, **outcome}
        return {"usage": outcome.get("usage"), "log_tail": outcome.get("log_tail", []), **cause}

    def _preempted_in_grace_time(self, cause: Outcome) -> Outcome:
        """A program that saves and leaves early must be requeued like one that stays. Not every release does that."""
        place = os.environ["SLURM_JOB_PARTITION"], os.environ.get("SLURM_JOB_QOS", "")
        if settings.requeues_when_preempted(self._job.commands, *place) and self._successors.requeue(self._attempt):
            return forced_requeue(self._run, cause)
        return cause

    def _has_finished_unannounced(self, was_signalled: bool) -> bool:
        """As opposed to having obeyed the announcement of a preemption, which goes to all steps."""
        if files.exists(self._run.done_file(self._attempt.number)):
            return True
        return not was_signalled and not self._allocation.has_had_users_steps()

    def _has_counted_oom_kills(self) -> bool:
        """The count for the whole job includes those in a shell."""
        return not guests.count(self._attempt) and cgroup.oom_kills_in_job() > 0

    def _with_oom_kills(self, outcome: Outcome) -> Outcome:
        """The kernel kills one process, and its parent may go on. A script may do without one of its own steps."""
        if outcome["state"] == "cancelled" or outcome.get("reason") in ("timeout", "oom"):
            return outcome
        note_oom_kills(self._attempt, self._job.node)
        noted = self._attempt.read("oom", OomNote)
        if noted:
            message = f"a process on {noted['host']} was killed for using too much memory"
        elif outcome["state"] == "failed" and (self._has_counted_oom_kills() or causes.oom_kill(self._attempt)):
            message = "a process under srun was killed for using too much memory"
        else:
            return outcome
        return {**outcome, **states.failed("oom", "; ".join(filter(None, [message, outcome["message"]])))}
