"""The scheduler's jobs for one run, or of one task of its array: the first, and those that carry on after it."""

from __future__ import annotations

import time

from ..._job import states
from ..._job.types import Claim, Outcome, Status
from ..._store import files
from ..._store.store import Attempt, Run
from .dialect import Dialect
from .queue import GIVEN_UP, STUCK, Listing, QueuedJob, cluster_of, tag_of

# On top of the grace: for a supervisor to see that it must stop, and for KILL to work.
_STOP_MARGIN = 5
# A reader waits this long for an attempt that it has fenced off, and then says that it is still running.
_FENCE_TIMEOUT = 5


class NeedsFreshListing(Exception):
    """A job is missing from the listing, or has ended in it. The listing may be older than the job, or its id."""


def with_forgotten(listing: Listing, chains: list[Chain], dialect: Dialect) -> Listing:
    """Add to a fresh listing what accounting knows of the jobs that these chains, of one cluster, will miss in it."""
    wanted = {job_id for chain in chains for job_id in chain.deciding_ids}
    missing = sorted({job_id.partition("_")[0] for job_id in wanted - listing.keys()})
    return {**dialect.accounted(chains[0].cluster, missing), **listing} if missing else listing


def fence_off(abandoned: list[Chain]) -> None:
    """Tell attempts that the scheduler no longer counts to stop, and give them a moment to do so.

    Its word is not enough. It gives up on a node that it cannot reach, and it ends a job whose batch script was
    killed while the supervisor's other process is still stopping the ranks.
    """
    fenced = [chain for chain in abandoned if chain.last and chain.last.publish("fence", {})]
    deadline = time.monotonic() + _FENCE_TIMEOUT
    while time.monotonic() < deadline and any(chain.is_stopping() for chain in fenced):
        time.sleep(0.1)


class Chain:
    """Reads the files at once, since they must be older than the listing that they are compared with."""

    def __init__(self, run: Run, dialect: Dialect) -> None:
        self.run = run
        self._dialect = dialect
        self.cluster = cluster_of(run)
        self.last: Attempt | None = next(reversed(run.attempts()), None)
        self.claim: Claim = (self.last.read("claim") if self.last else None) or {}
        self.is_in_attempt = "job_id" in self.claim and self.last is not None and not self.last.read("outcome")
        self.next_attempt = (
            run.attempt(self.last.number + 1) if self.last and self.claim else self.last or run.attempt(1)
        )
        self.ids = run.native_ids()
        self.deciding_ids = self.ids[-1:] + ([self.claim["job_id"]] if self.is_in_attempt or self.is_requeued else [])

    @property
    def is_requeued(self) -> bool:
        """Whether the last attempt has ended, and its job was to make the next one too."""
        outcome = self.last.read("outcome") if self.last and not self.is_in_attempt else None
        return bool(self.last and outcome and (outcome.get("was_requeued") or self.last.has("own-requeue")))

    def cancellation_after_requeue(self, listing: Listing) -> Outcome | None:
        """Cancelling a job that waits for its restart ends the run. The spare must not take its place."""
        job = listing.get(self.claim["job_id"]) if self.is_requeued else None
        is_cancelled = job is not None and job.state == "CANCELLED" and not self._is_overtaken()
        return self._dialect.cancelled() if is_cancelled else None

    def live_jobs(self, listing: Listing) -> list[QueuedJob]:
        """Among the jobs of its task: the known ones, and those that a submit with an unclear end has left."""
        tag = tag_of(self.run)
        return [job for job in listing.values() if job.is_live and (job.id in self.ids or tag in job.comment)]

    def outcome_by_files(self) -> Outcome | None:
        """Give the outcome if no attempt runs and no further one may."""
        if self.is_in_attempt:
            return None
        outcomes = self.run.attempt_outcomes()
        is_over = not self.run.earns_attempt(outcomes) if outcomes else self.run.is_cancelled()
        if not is_over or self._is_overtaken():
            return None
        return outcomes[-1] if outcomes else states.cancelled()

    def _is_overtaken(self) -> bool:
        """Say whether an attempt has been claimed since the files were read, as while the scheduler was answering.

        Ask this after a look at the cancel marker: a supervisor looks at the two in the other order.
        """
        return "job_id" in (self.next_attempt.read("claim") or {})

    def is_stopping(self) -> bool:
        """Say whether the attempt has been fenced off, and may still be using its grace."""
        if self.last is None or not self.last.has("fence") or self.last.has("outcome"):
            return False
        told = [self.last.path / f"{part}.json" for part in ("fence", "interruption") if self.last.has(part)]
        return bool(max(map(files.age, told)) < self.run.intent["site"]["timeouts"]["stop"] + _STOP_MARGIN)

    def is_abandoned(self, listing: Listing, is_fresh: bool) -> bool:
        """Say whether the scheduler is done with an attempt that has no outcome, and is not known to be stopping."""
        if not self.is_in_attempt or self.is_stopping():
            return False
        job = self._find(self.claim["job_id"], listing, is_fresh)
        if not (job and job.is_live):
            return True
        if is_fresh and job.state == "PENDING" and not self._dialect.counts_restarts:
            return True
        return job.restarts > self.claim["restarts"] and job.state != "COMPLETING"

    def close_attempt(self, listing: Listing, is_fresh: bool) -> bool:
        """After `fence_off`, write the outcome of an abandoned attempt. False if the attempt is still running."""
        if not self.is_in_attempt or self.last is None:
            return True
        if not self.is_abandoned(listing, is_fresh):
            return False
        job = listing.get(self.claim["job_id"])
        forgotten = f"{self._dialect.label} has forgotten it, and it left no outcome"
        gone = f"its supervisor died{self.run.last_words()}" if job else forgotten
        self.last.end(self._dialect.cause_of_end(self.run, self.last, job) or states.failed("lost", gone))
        self.is_in_attempt = False
        return True

    def review(self, listing: Listing, is_fresh: bool) -> Status | None:
        """Give the outcome, or what it waits for, or None while an attempt runs."""
        if not self.close_attempt(listing, is_fresh):
            return None
        status = self._status(listing, is_fresh)
        stuck = [each for each in self.ids if each in listing and listing[each].state == STUCK]
        if stuck and not is_fresh:
            raise NeedsFreshListing
        if stuck:
            if status and status["state"] in states.FINAL:  # First, since the reason goes with the job.
                self.run.finish(status)
            self._dialect.cancel(stuck, self.cluster)
        return status

    def _status(self, listing: Listing, is_fresh: bool) -> Status | None:
        live = self.live_jobs(listing)
        outcome = self.outcome_by_files() or self.cancellation_after_requeue(listing) or self._hopeless(live)
        if outcome:
            # The job that wrote the outcome is about to exit, and the scheduler's record would call it cancelled.
            self._dialect.cancel([job.id for job in live if not self._has_made_last_attempt(job)], self.cluster)
            return outcome
        if self._is_overtaken():
            return None
        if live:
            requeued = [job for job in live if job.id == self.claim.get("job_id") and job.state == "PENDING"]
            return self._dialect.waiting([*requeued, *live][0])
        if self.last and self.last.has("left-to-feeder") and self.ids[-1] == self.claim.get("job_id"):
            message = f"its next attempt waits for room in {self._dialect.label}'s queue"
            return {"state": "pending", "message": message, "is_owed": True}
        return self._never_started(self._find(self.ids[-1], listing, is_fresh))

    def _has_made_last_attempt(self, job: QueuedJob) -> bool:
        if self._dialect.counts_restarts:
            return (job.id, job.restarts) == (self.claim.get("job_id"), self.claim.get("restarts"))
        return job.id == self.claim.get("job_id") and job.state != "PENDING"

    def _find(self, job_id: str, listing: Listing, is_fresh: bool) -> QueuedJob | None:
        job = listing.get(job_id)
        if not is_fresh and not (job and job.is_live):
            raise NeedsFreshListing
        return job

    def _hopeless(self, live: list[QueuedJob]) -> Outcome | None:
        # A run that is under way is worth a wait for the administrator.
        if self.last or len(live) != 1 or self._dialect.is_worth_a_wait(live[0]):
            return None
        why = self._dialect.why_hopeless(self.run, live[0])
        return states.failed("error", why) if why else None

    def _never_started(self, job: QueuedJob | None) -> Outcome:
        outcomes, said = self.run.attempt_outcomes(), self.run.last_words()
        if outcomes and self.ids[-1] == self.claim.get("job_id") and not (job and job.state in GIVEN_UP):
            return {**outcomes[-1], "message": f"{outcomes[-1]['message']}; no further attempt could be queued{said}"}
        interruption = self._dialect.interruption(job, job.restarts) if job else None
        if interruption:
            return interruption
        if job or said:
            advice = "Do the nodes see jobyard_home, jobyard_python and the folder of the job's output?"
            return states.failed("error", f"{self._dialect.label} could not start its supervisor{said}. {advice}")
        return states.cancelled(f"it left {self._dialect.label}'s queue without starting")
