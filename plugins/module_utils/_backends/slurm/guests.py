"""A step for a shell or a forwarded port in a running job. It takes nothing from the job, and counts for nothing."""

from __future__ import annotations

import os

from ..._store import files
from ..._store.store import Attempt, Run
from ..base import Launcher, Unavailable
from ..batch.queue import cluster_of
from .allocation import steps
from .batch import Batch
from .commands import Commands, on_cluster

_NOTE = "guest-"
_SECONDS_TO_START = 60
_COUNTS_OF_GPUS = ("gpus", "gpus-per-task", "ntasks-per-gpu")


def launcher(run: Run, attempt: Attempt, node: int, needs_devices: bool, commands: Commands) -> Launcher:
    claim, start = attempt.read("claim") or {}, attempt.read("start") or {}
    if "raw_id" not in claim or "hosts" not in start:
        raise Unavailable("The job has only just started, and its files do not show here yet. Try again.")
    place = [*on_cluster(cluster_of(run.whole)), f"--jobid={claim['raw_id']}", f"--nodelist={start['hosts'][node]}"]
    manner = [f"--immediate={_SECONDS_TO_START}", "--chdir=/", *(["--whole"] if needs_devices else steps.SMALL)]
    left_out, options = steps.task_options(commands.environment), Batch(run).options
    environment = {name: value for name, value in commands.environment.items() if name not in left_out}
    is_counted = any(name in options for name in _COUNTS_OF_GPUS) or "gpu" in str(options.get("tres-per-task", ""))
    if needs_devices and is_counted:
        environment.update(steps.asking_for_all_gpus(options))
    attempt.publish(_NOTE + os.urandom(4).hex(), {})
    return Launcher([*steps.srun(1), *place, *manner], environment)


def count(attempt: Attempt) -> int:
    """How many such steps an attempt has had."""
    return sum(name.startswith(_NOTE) and name.endswith(".json") for name in files.names_in(attempt.path))
