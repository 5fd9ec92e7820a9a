"""Slurm's states and reasons, in jobyard's terms."""

from __future__ import annotations

import re

from ..._job import states
from ..._job.types import Outcome, Reason
from ..batch.queue import QueuedJob

_FAILURES: dict[str, tuple[Reason, str]] = {
    "TIMEOUT": ("timeout", "reached Slurm's time limit"),
    "DEADLINE": ("timeout", "missed its deadline in Slurm"),
    "OUT_OF_MEMORY": ("oom", "Slurm ended it for using too much memory"),
    "NODE_FAIL": ("lost", "one of its nodes failed"),
    "BOOT_FAIL": ("lost", "one of its nodes failed to boot"),
    "PREEMPTED": ("lost", "it was preempted"),
}
_HOPELESS = {
    "PartitionConfig": "it asks for more time, nodes or resources than partition {} allows",
    "PartitionTimeLimit": "it asks for more time than partition {} allows",
    "PartitionNodeLimit": "it asks for more or fewer nodes than partition {} allows",
    "MaxMemPerLimit": "it asks for more memory than partition {} allows",
    "QOSNotAllowed": "partition {} does not allow its QOS",
    "AccountNotAllowed": "partition {} does not allow its account",
    "ReservationDeleted": "its reservation has ended or been deleted",
    "ReservationInvalid": "its reservation is no longer valid",
    "DependencyNeverSatisfied": "its dependency can never be met",
}
# A QOS or an association has limits for one job, which no wait will lift, and limits for many, which a wait will.
_OVER_JOB_LIMIT = re.compile(r"(QOS|Assoc)Max\w*Per(Job|Node)(Limit)?")
_UNDER_JOB_MINIMUM = re.compile(r"QOSMin\w+")
# For these, squeue shows a sentence in place of the reason's name.
_SENTENCES = {
    "QOSNotAllowed": re.compile(r"Job's.QOS.not.(permitted|known)"),
    "AccountNotAllowed": re.compile(r"Job's.account.not.(permitted|known)"),
    "ReservationDeleted": re.compile(r"Reservation.\S+.was.deleted"),
    "ReservationInvalid": re.compile(r"Reservation.\S+.is.invalid"),
}


def why_hopeless(job: QueuedJob) -> str | None:
    """Slurm accepts some jobs that it will never start."""
    if job.state != "PENDING":
        return None
    if "," in job.partition and job.reason != "DependencyNeverSatisfied":  # The reason speaks of one partition only.
        return None
    if _OVER_JOB_LIMIT.fullmatch(job.reason):
        return f"it can never start ({job.reason}): it asks for more than one job may have"
    if _UNDER_JOB_MINIMUM.fullmatch(job.reason):
        return f"it can never start ({job.reason}): it asks for less than its QOS demands"
    name = next((name for name, sentence in _SENTENCES.items() if sentence.match(job.reason)), job.reason)
    why = _HOPELESS.get(name)
    return why and f"it can never start ({job.reason}): {why.format(job.partition)}"


def interruption(job: QueuedJob, restarts: int) -> Outcome | None:
    """Say why Slurm is ending, or has ended, a job that it had started `restarts` times before. None if it is not."""
    if job.restarts > restarts:
        cause = "it was preempted" if job.was_preempted else "Slurm requeued it"
        return states.failed("lost", cause, was_requeued=True)
    state = job.state
    if job.was_preempted and state in ("RUNNING", "COMPLETING"):  # With a grace time, Slurm signals it and waits.
        state = "PREEMPTED"
    elif state == "COMPLETING":  # This hides the true state until the job's processes have gone.
        by_reason = {"TimeLimit": "TIMEOUT", "NodeDown": "NODE_FAIL", "OutOfMemory": "OUT_OF_MEMORY"}
        state = by_reason.get(job.reason, "CANCELLED")
    if state == "CANCELLED":
        return states.cancelled("cancelled in Slurm")
    return states.failed(*_FAILURES[state]) if state in _FAILURES else None


def open_dependencies(shown: str) -> list[str]:
    """Turn squeue's account of a dependency, such as afterany:12_*(unfulfilled), back into conditions."""
    return [re.sub(r"(_\*)?\(\w+\)", "", each) for each in shown.split(",") if each not in ("", "(null)")]
