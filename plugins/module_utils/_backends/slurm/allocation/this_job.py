"""The Slurm job that this process is in."""

from __future__ import annotations

import os

from ...._job.types import Receipt
from ...._store.store import Run
from ...batch import this_job as batch
from ...batch.commands import Interrupted, Silence
from ...batch.queue import QueuedJob
from ..batch import Batch
from ..dialect import SlurmDialect
from ..queue import squeue

# Slurm may send TERM twice in a row.
_TRIES = 3


class ThisJob(batch.ThisJob):
    commands: SlurmDialect

    def __init__(self, run: Run) -> None:
        self._run = run
        self.raw_id = os.environ["SLURM_JOB_ID"]
        self.number = self.raw_id if run.task is None else os.environ["SLURM_ARRAY_JOB_ID"]
        self.id = self.number if run.task is None else f"{self.number}_{run.slot}"
        self.restarts = int(os.environ.get("SLURM_RESTART_COUNT", "0"))
        self.node = os.environ["SLURMD_NODENAME"]
        self.node_count = int(os.environ["SLURM_JOB_NUM_NODES"])
        # A successor must stay here, since a dependency means nothing on another cluster.
        self.commands = SlurmDialect(run.intent["site"], [*run.intent["spec"].get("secrets", ()), "SBATCH_CLUSTERS"])

    def receipt(self) -> Receipt:
        is_remote = "clusters" in Batch(self._run).options or "SBATCH_CLUSTERS" in os.environ
        return {"native_id": self.number, "cluster": os.environ["SLURM_CLUSTER_NAME"] if is_remote else None}

    def requeue(self) -> bool:
        try:
            self.commands.ask("scontrol", "requeue", self.id)
        except Interrupted:  # Perhaps by the TERM of this very requeue.
            job = self.as_slurm_has_it()
            return job is not None and job.restarts > self.restarts
        except Silence:
            return False
        return True

    def signal_for_steps(self) -> str | None:
        """That of a --signal without B:, by the name or number that the user gave it."""
        asked = str(Batch(self._run).options.get("signal") or os.environ.get("SBATCH_SIGNAL", ""))
        flags, _, name = asked.upper().partition("@")[0].rpartition(":")
        return name if name and "B" not in flags else None

    def as_slurm_has_it(self, timeout: float = 20) -> QueuedJob | None:
        """None if Slurm is silent. A busy slurmctld is worth a wait, or a preemption could pass for a success."""
        for _ in range(_TRIES):
            try:
                # By its id in an array, slurmctld would send all the array's tasks.
                return squeue(self.commands, None, self.raw_id, timeout).get(self.id)
            except Interrupted:  # The TERM that ends the job may reach squeue before it reaches this process.
                continue
            except Silence:
                break
        return None

    def has_lost_a_node(self) -> bool:
        nodes = os.environ["SLURM_JOB_NODELIST"]
        argv = ["sinfo", "--noheader", "--all", f"--nodes={nodes}", "--states=down", "--format=%N"]
        try:
            return bool(self.commands.ask(*argv, timeout=5).strip())
        except Silence:
            return False

    def goes_on(self, job: QueuedJob | None) -> bool:
        return job is not None and job.state in ("RUNNING", "SUSPENDED") and job.restarts == self.restarts


def mark() -> str:
    """Slurm sets this anew in a job that is submitted from this one, whatever else that inherits."""
    return f"SLURM_JOB_ID={os.environ['SLURM_JOB_ID']}"
