"""Asking Slurm whether a job could ever start. `sbatch --test-only` passes one that is over the limits of its QOS."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

from ..._job import memory
from ..._job.errors import JobError
from ..._store.store import Run
from . import limits
from .batch import Batch
from .commands import Commands
from .options import Options, as_arguments
from .queue import squeue

# Slurm gives a new job its reason in the scheduler's next pass, which by default comes within three seconds.
_TIMEOUT = 8
# What a trial must not share with the job. A hold, a dependency or a later begin would hide any other reason.
_LEFT_OUT = {"job-name", "comment", "input", "output", "error", "chdir", "mail-type", "mail-user", "signal"}
_LEFT_OUT |= {"array", "hold", "dependency", "begin"}


def why_hopeless(run: Run, commands: Commands) -> str | None:
    """Submit `true` with the run's needs, unless a run ahead of it has started with the same, and take it back."""
    needs = _needs_of(run)
    if any(_needs_of(other) == needs and other.attempt(1).has("claim") for other in run.ahead()):
        return None
    options = {**needs, "job-name": "jobyard-check", "output": "/dev/null", "parsable": True, "wrap": "true"}
    with contextlib.suppress(JobError):  # As under a submit limit. Then the verdict of --test-only has to do.
        receipt = commands.sbatch(as_arguments(options), Path("/"))
        try:
            return _verdict(run, commands, receipt["native_id"], receipt["cluster"])
        finally:
            commands.scancel([receipt["native_id"]], receipt["cluster"])
    return None


def _needs_of(run: Run) -> Options:
    needs = {name: value for name, value in Batch(run).options.items() if name not in _LEFT_OUT}
    return {**needs, "mem": f"{memory.next_size(run)}M"} if memory.is_auto(run.intent["spec"]) else needs


def _verdict(run: Run, commands: Commands, job_id: str, cluster: str | None) -> str | None:
    deadline = time.monotonic() + _TIMEOUT
    while time.monotonic() < deadline:
        job = squeue(commands, cluster, job_id, timeout=5).get(job_id)
        if job and (job.state != "PENDING" or job.reason):
            return limits.why_hopeless(run, job)
        time.sleep(1)
    return None
