"""A job's time limit as Slurm has it."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from ..._job import states
from ..._job.types import Spec
from ..._store.store import Run
from ..base import Refused
from ..batch import limits
from ..batch.commands import Silence
from ..batch.queue import cluster_of
from .batch import Batch
from .commands import Commands, on_cluster
from .options import Options, minutes


class Usage(NamedTuple):
    """In seconds."""

    limit: float
    used: float  # Suspended time does not count.


def limit_of(options: Options) -> float:
    return _seconds(str(options.get("time")))


def _seconds(limit: str) -> float:
    return math.ceil(minutes(limit) or 0) * 60 or math.inf


def usages(commands: Commands, cluster: str | None, ids: list[str]) -> dict[str, Usage]:
    """By the raw id of each of these jobs that is live. A task of an array has a raw id of its own."""
    argv = ["squeue", "--noheader", "--all", "--jobs=" + ",".join(ids), "--Format=JobID:|,TimeLimit:|,TimeUsed:|"]
    rows = re.findall(
        r"^([0-9]+)\|(\S+?)\|(\S+?)\|", commands.ask(*argv, *on_cluster(cluster), timeout=10), re.MULTILINE
    )
    return {job: Usage(_seconds(limit), round((minutes(used) or 0) * 60)) for job, limit, used in rows}


def check_checkpoint(spec: Spec, options: Options) -> None:
    limits.check_checkpoint(spec, limit_of(options), "sbatch's --time", str(options.get("time")))


def change(run: Run, spec: Spec, commands: Commands, ids: list[str]) -> str:
    """Give the run's live jobs the limit that `spec` asks for. Returns what the user should know."""
    cluster, options = cluster_of(run), Batch(run, spec).options
    check_checkpoint(spec, options)
    if not ids or options.get("time") == Batch(run).options.get("time"):
        return ""
    if "time" not in options:
        raise Refused("Slurm cannot take a job's time limit away.")
    if any(usage.used >= limit_of(options) for usage in usages(commands, cluster, ids).values()):
        raise Refused("It has used that much time already, and Slurm would stop it.")
    denied = []
    for job_id in ids:  # For one job the new limit may be higher, and for its spare lower.
        try:
            commands.ask("scontrol", *on_cluster(cluster), "update", f"JobId={job_id}", f"TimeLimit={options['time']}")
        except Silence as silence:
            if "denied" in str(silence):
                denied.append(job_id)
            elif "already finished" not in str(silence):
                raise
    return _without_permission(run, spec, denied) if denied else ""


def _without_permission(run: Run, spec: Spec, ids: list[str]) -> str:
    rule = f"Only an administrator can raise the limit of Slurm's job {' and '.join(ids)}."
    timeouts = [states.failed("timeout", "")] * len(ids)
    if run.has_tasks or not states.has_budget(spec, [*run.attempt_outcomes(), *timeouts]):
        raise Refused(rule)
    return f"{rule} Later attempts get the new limit."
