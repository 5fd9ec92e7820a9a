"""Why Slurm has ended an attempt: by its record of the job, by what it wrote to the output, and by the keeper's note.

The keeper notes an `interruption` at Slurm's TERM, since the KILL may come before it can write an outcome, and Slurm
soon forgets why it sent it.
"""

from __future__ import annotations

import contextlib
import os
import re

from ..._job import states
from ..._job.types import Outcome
from ..._store.store import Attempt, Run
from ..batch.dialect import forced_requeue
from ..batch.queue import QueuedJob
from . import endings

_LAST_BYTES = 1 << 16
NODE_FAILED = "one of its nodes failed"
UNEXPLAINED = states.failed("lost", "it was told to stop, and Slurm did not say why")


def of_term(run: Run, attempt: Attempt, job: QueuedJob | None) -> Outcome:
    """What the keeper notes. `job` is None if Slurm is silent."""
    cause = endings.interruption(job, _restarts(attempt)) if job else None
    if job and cause and cause.get("was_requeued"):
        cause = _requeue(run, attempt, job, cause, was_told=True)
    return run.cancellation() or cause or UNEXPLAINED


def of_end(run: Run, attempt: Attempt, job: QueuedJob | None) -> Outcome | None:
    """None if Slurm has had no part in it."""
    noted = attempt.read("interruption")
    shown = endings.interruption(job, _restarts(attempt)) if job else None
    if job and shown and shown.get("was_requeued") and not (noted and noted.get("was_requeued")):
        if noted and attempt.has("own-requeue"):
            return {**noted, "was_requeued": True}
        # A program may answer the TERM of its time limit with a requeue.
        return _requeue(run, attempt, job, shown, was_told=noted is not None and noted.get("reason") != "lost")
    return shown if shown and noted in (None, UNEXPLAINED) else noted


def _requeue(run: Run, attempt: Attempt, job: QueuedJob, cause: Outcome, was_told: bool) -> Outcome:
    """As under sbatch, a requeue restarts the job. Only one that nobody has asked for counts against `retry.lost`."""
    if _has_said(attempt, r"JOB {} ON \S+ CANCELLED AT \S+ DUE TO NODE FAILURE"):
        cause = {**cause, "message": NODE_FAILED}
    elif job.was_preempted or _has_said(attempt, r"JOB {} ON \S+ CANCELLED AT \S+ DUE TO PREEMPTION"):
        cause = {**cause, "message": "it was preempted"}
    elif was_told:  # A node that has died tells nobody.
        return {**cause, "is_free": True}
    return forced_requeue(run, cause)


def killed_for_memory(attempt: Attempt) -> Outcome | None:
    """Where Slurm polls for memory in place of cgroups, it says only in the job's output why it has killed it."""
    has_killed = _has_said(attempt, r"\b(?:StepId=|Job ){}\b\S* exceeded memory limit")
    return states.failed("oom", "Slurm ended it for using too much memory") if has_killed else None


def oom_kill(attempt: Attempt) -> Outcome | None:
    """The kernel kills one process of a step that is over its limit, and Slurm says so when the step ends."""
    has_killed = _has_said(attempt, r"oom[-_]kill event\S* in StepId={}\.")
    return states.failed("oom", "a process was killed for using too much memory") if has_killed else None


def _restarts(attempt: Attempt) -> int:
    return (attempt.read("claim") or {})["restarts"]


def _has_said(attempt: Attempt, pattern: str) -> bool:
    """In the pattern, {} stands for the job's id."""
    claim = attempt.read("claim") or {}
    words = re.compile(pattern.format(claim.get("raw_id")).encode())
    for path, offset in [*claim.get("outputs", ()), (attempt.log, 0)]:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            file.seek(max(offset, file.seek(0, os.SEEK_END) - _LAST_BYTES))
            if words.search(file.read()):
                return True
    return False
