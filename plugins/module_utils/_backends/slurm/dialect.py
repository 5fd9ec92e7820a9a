"""Slurm's answers to the questions that all batch schedulers are asked."""

from __future__ import annotations

from ..._job.types import Outcome, Receipt
from ..._store.store import Attempt, Run, Task
from ..batch.dialect import Dialect
from ..batch.queue import Listing, QueuedJob
from . import causes, endings, limits
from .batch import Batch
from .commands import Commands
from .queue import accounted, squeue


class SlurmDialect(Commands, Dialect):
    counts_restarts = True
    array_advice = "Ask for that by #SBATCH or slurm.array."

    def listing(self, cluster: str | None, timeout: float = 60, is_local: bool = False) -> Listing:
        return squeue(self, cluster, timeout=timeout, is_local=is_local)

    def accounted(self, cluster: str | None, numbers: list[str]) -> Listing:
        return accounted(self, cluster, numbers)

    def cancel(self, ids: list[str], cluster: str | None) -> None:
        self.scancel(ids, cluster)

    def submit_again(self, part: Run, behind: list[str]) -> Receipt:
        batch = Batch(part)
        with batch.script_arguments(part.array if isinstance(part, Task) else 0) as script:
            return self.sbatch([*batch.later_arguments(behind, part), *script], batch.submit_folder())

    def add_dependency(self, job_id: str, predecessor: str) -> None:
        shown = self.ask("squeue", "--noheader", f"--jobs={job_id}", "--format=%E").split()
        dependency = ",".join([*endings.open_dependencies(shown[0] if shown else ""), f"afterany:{predecessor}"])
        self.ask("scontrol", "update", f"JobId={job_id}", f"Dependency={dependency}")

    def interruption(self, job: QueuedJob, restarts: int) -> Outcome | None:
        return endings.interruption(job, restarts)

    def cause_of_end(self, run: Run, attempt: Attempt, job: QueuedJob | None) -> Outcome | None:
        return causes.killed_for_memory(attempt) or causes.of_end(run, attempt, job) or causes.oom_kill(attempt)

    def why_hopeless(self, run: Run, job: QueuedJob) -> str | None:
        return limits.why_hopeless(run, job)

    def is_worth_a_wait(self, job: QueuedJob) -> bool:
        return job.reason == "PartitionNodeLimit"
