"""What the shared code asks of a batch scheduler. docs/contributing/back-ends.md describes it."""

from __future__ import annotations

from abc import ABC, abstractmethod

from ..._job import states
from ..._job.types import Outcome, Receipt, Status
from ..._store import files
from ..._store.store import Attempt, Run
from .commands import Commands
from .queue import Listing, QueuedJob


class Dialect(Commands, ABC):
    """A question raises Silence if it gets no answer. `cluster` is None for the login node's own."""

    # Whether a listing has `restarts`. If not, a job has been requeued when it is pending again.
    counts_restarts = False
    array_advice = "Write a matrix instead."

    @abstractmethod
    def cluster_name(self) -> str:
        """It names the target's part of the store, so it must not need the scheduler to be up.

        In doubt, raise Silence. Under another name, a job that is active would start a second time.
        """

    @abstractmethod
    def listing(self, cluster: str | None, timeout: float = 60, is_local: bool = False) -> Listing:
        """All the user's jobs, with each task of an array apart. `is_local` allows a cheaper, partial answer."""

    def accounted(self, cluster: str | None, numbers: list[str]) -> Listing:
        """How jobs have ended that are no longer listed, as far as that is known. It raises nothing."""
        return {}

    @abstractmethod
    def cancel(self, ids: list[str], cluster: str | None) -> None:
        """Try only: whatever the scheduler still starts finds the run's marker or outcome, and exits."""

    @abstractmethod
    def submit_again(self, part: Run, behind: list[str]) -> Receipt:
        """From a node, submit a further job for a run or a task, which waits for the given ones to end."""

    def add_dependency(self, job_id: str, predecessor: str) -> None:
        """Have a pending job wait for one more. Without this it starts, finds that it is early, and steps aside."""
        return

    @abstractmethod
    def interruption(self, job: QueuedJob, restarts: int) -> Outcome | None:
        """Why it is ending, or has ended, a job that it had started `restarts` times before. None if it is not."""

    def cause_of_end(self, run: Run, attempt: Attempt, job: QueuedJob | None) -> Outcome | None:
        """For an attempt whose supervisor has left no outcome. None if the scheduler has had no part in it."""
        return attempt.read("interruption") or (self.interruption(job, job.restarts) if job else None)

    def why_hopeless(self, run: Run, job: QueuedJob) -> str | None:
        """For a job that is pending, and would be for ever."""
        return None

    def is_worth_a_wait(self, job: QueuedJob) -> bool:
        """Whether a job that has become hopeless since its submit may recover, as when nodes are being repaired."""
        return False

    def shown_id(self, job_id: str) -> str:
        """As the scheduler's own commands write it."""
        return job_id

    def waiting(self, job: QueuedJob) -> Status:
        reason = f" ({job.reason})" if job.reason else ""
        message = f"in {self.label}'s queue as job {self.shown_id(job.id)}{reason}"
        status: Status = {"state": "pending", "message": message if job.state == "PENDING" else "starting"}
        if job.expected_start:
            status["expected_start"] = files.stamp(job.expected_start)
        return status

    def cancelled(self) -> Outcome:
        return states.cancelled(f"cancelled in {self.label}")

    def unasked_array(self) -> Outcome:
        return states.failed("error", f"{self.label} has made a job array of it. {self.array_advice}")


def forced_requeue(run: Run, cause: Outcome) -> Outcome:
    """The scheduler restarts the job, as it would without jobyard, unless `retry.lost` sets a bound."""
    bound = run.current_spec().get("retry", {}).get("lost")
    # A run that cannot be amended has stored a bound that was not written as 0.
    is_bounded = bound is not None if run.intent.get("is_amendable") else bool(bound)
    return {**cause, "was_requeued": True, "is_free": not is_bounded}
