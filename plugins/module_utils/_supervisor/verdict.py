"""How the exits of an attempt's ranks add up to its outcome."""

from __future__ import annotations

import signal

from .._job import states
from .._job.types import Cause, Outcome, OutcomeDetails, Reason

_UNFINISHED = 75  # EX_TEMPFAIL
_SIGNAL_NAMES = {128 + number: number.name for number in signal.Signals}


class Verdict:
    def __init__(self, rank_hosts: list[str], is_script: bool = False) -> None:
        self._is_script = is_script
        self.was_warned = False
        self.is_preempted = False  # That is what the latest warning was of.
        self.is_done = False  # Some node has seen JOB_DONE_FILE.
        self._rank_hosts = rank_hosts
        self._running = len(rank_hosts)
        self._ruling: Outcome | None = None
        self._unfinished: Outcome | None = None
        self._late_failure: Outcome | None = None

    @property
    def is_decided(self) -> bool:
        return self._ruling is not None or not self._running

    def rule(self, outcome: Outcome) -> None:
        """End the attempt for a cause. The first stands: what follows is its effect."""
        if not self.is_decided:
            self._ruling = outcome

    def reached_limit(self, limit: str) -> None:
        self.rule(self._unfinished or states.failed("timeout", f"reached its time limit of {limit}"))

    def forget_warning(self) -> None:
        """A rank that has ended since may have done so unfinished."""
        if self._running == len(self._rank_hosts):
            self.was_warned = self.is_preempted = False

    def rank_exited(self, rank: int, exit_code: int, was_oom: bool, cause: Cause | None = None) -> None:
        if self.is_decided:
            return
        if exit_code == _UNFINISHED:
            self._unfinished = self._unfinished or self._blame(rank, exit_code, "timeout", ": unfinished")
        elif exit_code:
            failure = self._failure(rank, exit_code, was_oom, cause)
            if self._unfinished or (self.was_warned and not self.is_done):
                # The others may still be saving their state, and have until the limit.
                self._late_failure = self._late_failure or failure
            else:
                self.rule(failure)
        self._running -= 1

    def outcome(self) -> Outcome:
        outcome = self._outcome()
        if self.is_preempted and not self._ruling and outcome.get("reason") == "timeout":
            return {**outcome, "reason": "lost", "message": "was preempted, and ended after the checkpoint warning"}
        return outcome

    def _outcome(self) -> Outcome:
        decided = self._ruling or self._unfinished
        if decided:
            return decided
        if self.was_warned and not self.is_done:
            message = "unfinished: it ended after the checkpoint warning without creating $JOB_DONE_FILE"
            return {"exit_code": 0, **(self._late_failure or OutcomeDetails()), **states.failed("timeout", message)}
        return self._late_failure or states.succeeded()

    def _failure(self, rank: int, exit_code: int, was_oom: bool, cause: Cause | None) -> Outcome:
        if was_oom:
            failure = self._blame(rank, exit_code, "oom", ": out of memory")
        else:
            failure = self._blame(rank, exit_code, "error", "")
        return {**failure, **cause} if cause else failure

    def _blame(self, rank: int, exit_code: int, reason: Reason, remark: str) -> Outcome:
        host = self._rank_hosts[rank]
        name = f" ({_SIGNAL_NAMES[exit_code]})" if exit_code in _SIGNAL_NAMES else ""
        message = (
            f"{'the script' if self._is_script else f'rank {rank}'} on {host} exited with {exit_code}{name}{remark}"
        )
        failed_rank = None if self._is_script else rank
        return states.failed(reason, message, exit_code=exit_code, failed_rank=failed_rank, failed_host=host)
