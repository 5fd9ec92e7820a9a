"""Slurm's states and reasons, in jobyard's terms."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Any

from ..._job import states
from .queue import SlurmJob

_LAST_BYTES = 1 << 16
_FAILURES = {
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
    "DependencyNeverSatisfied": "its dependency can never be met",
    "BadConstraints": "no nodes of partition {} meet its constraints",
}


def why_hopeless(job: SlurmJob) -> str | None:
    """Slurm accepts some jobs that it will never start."""
    if job.state != "PENDING":
        return None
    if "," in job.partition and job.reason != "DependencyNeverSatisfied":  # The reason speaks of one partition only.
        return None
    if job.reason.startswith(("QOSMax", "AssocMax")) and job.reason.endswith(("PerJob", "PerJobLimit")):
        return f"it can never start ({job.reason}): it asks for more than one job may have"
    why = _HOPELESS.get(job.reason)
    return why and f"it can never start ({job.reason}): {why.format(job.partition)}"


def waiting_message(job: SlurmJob) -> str:
    if job.state != "PENDING":
        return "starting"
    return f"in Slurm's queue as job {job.id}" + (f" ({job.reason})" if job.reason else "")


def interruption(job: SlurmJob, restarts: int) -> dict[str, Any] | None:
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


def over_memory(claim: dict[str, Any]) -> dict[str, Any] | None:
    """Where Slurm polls for memory in place of cgroups, it says only in the job's output why it has killed it."""
    complaint = re.compile(rf"\b(?:StepId=|Job ){claim.get('raw_id')}\b\S* exceeded memory limit".encode())
    for path, offset in claim.get("outputs", ()):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            file.seek(max(offset, file.seek(0, os.SEEK_END) - _LAST_BYTES))
            if complaint.search(file.read()):
                return states.failed(*_FAILURES["OUT_OF_MEMORY"])
    return None
