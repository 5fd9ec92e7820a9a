"""The batch script's work under any StandardDialect: on the first node an attempt, and on the others a part in it."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time
from functools import partial
from pathlib import Path

from ...._job import states
from ...._job.batch_script import script_of
from ...._job.types import Outcome
from ...._machine import processes
from ...._store import disk_reserve, files
from ...._store.store import Attempt, Run
from ...._supervisor import sentinel
from ...._supervisor.attempt import take_part
from ...._supervisor.membership import Membership
from ...._supervisor.scheduler import Scheduler, TimeAccount
from .. import kept_login
from ..chain import Chain
from ..queue import Listing, QueuedJob
from ..supervise import BatchJob, exit_code_of, part_at
from . import gang
from .allocation import Allocation

# On top of the grace: for the supervisor to write the outcome and leave.
_TIME_TO_LEAVE = 5
# A scheduler that forwards credentials sets these to the node's copy. The login's name files that are not there.
_CREDENTIALS = ("KRB5CCNAME", "X509_USER_PROXY", "BEARER_TOKEN_FILE")


def supervise(kind: type[Allocation], run_path: str, node: str = "0", start: str = "") -> None:
    """A launcher gives the other nodes their `node` and `start`."""
    _restore_environment(Run(Path(run_path)))
    job = kind.here(part_at(run_path, kind.backend.dialect, kind.slot()))
    os.environ[processes.MARKER] = f"{job.run.intent['key']}-{job.id}"
    number, start = job.place() or (int(node), start)
    gang.ignore(job.other_signals)  # For the sentinel.
    with sentinel.posted(job.mark()):
        if number:
            gang.follow(job, number, start)
            return
        outcome = _StandardJob(job).supervise()
    is_expected_back = outcome and outcome.get("was_requeued") and not job.run.has("outcome")
    if job.requeue_code and (job.is_to_be_requeued or is_expected_back):
        sys.exit(job.requeue_code)
    code = exit_code_of(outcome)
    sys.exit(1 if code in (job.requeue_code, *job.reserved_codes) else code)


def _restore_environment(run: Run) -> None:
    login = kept_login.of(run)
    if login:  # Otherwise the run has ended.
        forwarded = (os.environ.keys() & _CREDENTIALS) - run.intent["site"]["env"].keys()
        os.environ.update({name: value for name, value in login.variables.items() if name not in forwarded})
        os.umask(login.umask)


class _Limit(Scheduler):
    """The scheduler's time limit, less what it takes to stop. Past the limit, a job can no longer be requeued."""

    def __init__(self, job: Allocation) -> None:
        limit = job.time_limit()
        limit -= min(job.run.intent["site"]["timeouts"]["stop"] + _TIME_TO_LEAVE, limit / 4)
        self.ends_at = job.began_at + limit
        self._account = TimeAccount(limit, self.ends_at, job.began_at, is_raised=False)

    def time_account(self) -> TimeAccount | None:
        return self._account if self.ends_at < math.inf else None


class _StandardJob(BatchJob):
    _job: Allocation

    def __init__(self, job: Allocation) -> None:
        super().__init__(job.run, job, job.backend(job.run.intent["site"]))
        gang.heed_signals(job, self._keeper)
        self._retry = job.run.current_spec().get("retry")
        self._has_heeded = False

    def _kill_wait(self) -> float:
        return self._job.kill_wait if self._job.was_told_to_stop else math.inf

    def _listing(self, chain: Chain) -> Listing:
        """Many a node may not ask the scheduler, so it is asked only about other jobs."""
        job_id = chain.claim["job_id"]
        if job_id == self._job.id:
            return {job_id: QueuedJob(job_id, "RUNNING", restarts=self._job.restarts)}
        return super()._listing(chain) if self._job.can_submit else {job_id: QueuedJob(job_id, "RUNNING")}

    def _see_through(self, attempt: Attempt) -> Outcome:
        run, hosts, limit = self._run, self._job.hosts(), _Limit(self._job)
        is_script = bool(script_of(run.intent["spec"]))
        if len(hosts) != run.intent["nodes"] and (not is_script or "nodes" in run.intent["spec"]):
            given = f"{self._commands.label} gave it {len(hosts)} node(s), and not {run.intent['nodes']}"
            return states.failed("error", f"{given}, so nothing ran")
        self._successors.queue_spare()
        members = gang.Gang(self._job, attempt)
        with disk_reserve.reserve(run.path):
            if is_script:
                membership = Membership(0, hosts, hosts, shares_store=True, mirrors_log=True, script=self._job.script())
            else:
                membership = members.gather(hosts)
            work = partial(self._lead, attempt, membership._replace(scheduler=limit))
            outcome, _ = self._keeper.guard(work, partial(self._watch, attempt, members, limit))
        members.disband()
        return self._concluded(attempt, outcome)

    def _lead(self, attempt: Attempt, membership: Membership) -> tuple[Outcome, bool | None]:
        gang.ignore(self._job.signals_to_ignore())
        return take_part(self._run, attempt, membership)

    def _watch(self, attempt: Attempt, members: gang.Gang, limit: _Limit) -> None:
        # A file system's passing fault must not end the attempt.
        with contextlib.suppress(OSError, files.UnreadableRecord):
            if self._job.was_told_to_stop:
                self._heed_stop(attempt)
            elif self._keeper.was_terminated:
                return
            elif time.monotonic() >= limit.ends_at:
                self._keeper.terminate()
                attempt.publish("interruption", self._job.commands.timed_out())
            elif attempt.has("fence") or members.has_failed_to_start():
                self._keeper.terminate()
            elif self._retry != (retry := self._run.current_spec().get("retry")):
                self._retry = retry
                self._successors.queue_spare()

    def _heed_stop(self, attempt: Attempt) -> None:
        """The scheduler's KILL may come before the ranks have stopped, and take this process too."""
        if self._has_heeded:
            return
        self._has_heeded = True
        cause = attempt.read("interruption") or self._run.cancellation() or self._job.why_stopped()
        if cause:
            attempt.publish("interruption", cause)
            if self._run.earns_attempt([*self._run.attempt_outcomes(), cause]):
                self._successors.secure(attempt, cause)

    def _concluded(self, attempt: Attempt, outcome: Outcome) -> Outcome:
        """The scheduler may signal the ranks too. Then how they exited says nothing about why, and 0 is no success."""
        job, cause = self._job, None
        if job.was_told_to_stop:
            unexplained = states.failed("lost", f"it was told to stop, and {job.commands.label} did not say why")
            cause = attempt.read("interruption") or self._run.cancellation() or job.why_stopped() or unexplained
        elif outcome.get("reason") == "lost":  # Another node may have been told first.
            cause = attempt.read("interruption") or job.why_stopped()
        elif outcome["state"] == "succeeded" and self._has_obeyed_a_stray_warning(attempt):
            message = f"unfinished: it ended after {job.commands.label}'s signal without creating $JOB_DONE_FILE"
            cause = states.failed("timeout", message)
        if cause:
            return {"usage": outcome.get("usage"), "log_tail": outcome.get("log_tail", []), **cause}
        if outcome.get("reason") == "lost" and not attempt.has("start"):
            outcome["message"] += self._run.last_words()
        return outcome

    def _has_obeyed_a_stray_warning(self, attempt: Attempt) -> bool:
        checkpoint = self._run.current_spec().get("checkpoint")
        was_warned = checkpoint is not None and checkpoint.get("signal") in self._job.signals_received
        return was_warned and not files.exists(self._run.done_file(attempt.number))
