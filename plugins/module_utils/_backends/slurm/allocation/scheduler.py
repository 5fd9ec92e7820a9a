"""Slurm's answers to a supervisor's questions."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import time
from pathlib import Path

from ...._job.batch_script import script_of
from ...._machine import processes
from ...._programs.variables import Layout
from ...._store.store import Run
from ...._supervisor.scheduler import Handlers, Scheduler, TimeAccount
from ...batch.commands import Silence
from .. import time_limits
from ..batch import Batch
from . import srun_guards, steps, this_job

# When a gang falls silent, the leader would otherwise ask once for each node.
_ANSWER_KEEPS = 2


class SlurmScheduler(Scheduler):
    process_lag = 0.1
    node_lag = 1.0

    def __init__(self, run: Run, job: this_job.ThisJob, guards: Path) -> None:
        self.marks = (this_job.mark(), f"SLURMD_NODENAME={job.node}")
        self._run = run
        self._job = job
        self._guards = guards
        self._is_script = bool(script_of(run.intent["spec"]))
        self._is_gang = job.node_count > 1 and not self._is_script
        self._was_running = False
        self._asked_at = -math.inf

    def is_job_running(self) -> bool:
        if time.monotonic() - self._asked_at > _ANSWER_KEEPS:
            self._was_running = self._job.goes_on(self._job.as_slurm_has_it(timeout=10))
            self._asked_at = time.monotonic()
        return self._was_running

    def signals_process_group(self, number: int) -> bool:
        # That is scancel --full. All of the batch step is signalled only to suspend, resume or end it.
        if number == signal.SIGTERM:
            return self.is_job_running()
        return number not in (signal.SIGTSTP, signal.SIGCONT)

    def time_account(self) -> TimeAccount | None:
        try:
            usage = time_limits.usages(self._job.commands, None, [self._job.raw_id]).get(self._job.raw_id)
        except Silence:
            return None
        if usage is None:
            return None
        began, asked = time.monotonic() - usage.used, time_limits.limit_of(Batch(self._run).options)
        return TimeAccount(usage.limit, began + usage.limit, began, is_raised=usage.limit > asked)

    def rank_variables(self, layout: Layout, node: int, rank: int) -> dict[str, str]:
        """As if srun had started a task for each rank, since frameworks that find these go by them."""
        ranks, world_size, nodes = layout.ranks[node], layout.ranks[-1].stop, len(layout.ranks)
        if world_size == 1:
            return {}
        by_node = f"{len(ranks)}(x{nodes})" if nodes > 1 else len(ranks)
        variables = {
            "SLURM_PROCID": rank,
            "SLURM_LOCALID": rank - ranks.start,
            "SLURM_NODEID": node,
            "SLURM_GTIDS": ",".join(map(str, ranks)),
            "SLURM_NTASKS": world_size,
            "SLURM_NPROCS": world_size,
            "SLURM_NTASKS_PER_NODE": len(ranks),
            "SLURM_TASKS_PER_NODE": by_node,
        }
        if self._is_gang:
            variables.update(SLURM_STEP_NUM_TASKS=world_size, SLURM_STEP_TASKS_PER_NODE=by_node)
        if "SLURM_CPUS_PER_TASK" in os.environ:
            share = max(1, int(os.environ["SLURM_CPUS_ON_NODE"]) // len(ranks))
            variables["SLURM_CPUS_PER_TASK"] = min(int(os.environ["SLURM_CPUS_PER_TASK"]), share)
        return {name: str(value) for name, value in variables.items()}

    def signal_for_all(self) -> str | None:
        name = self._job.signal_for_steps() if self._is_gang and self._run.intent["signals_whole_steps"] else None
        # After a TERM, a shell must not go on to its next command.
        return None if name in ("TERM", "SIGTERM", "15") else name

    def adapted(self, environment: dict[bytes, bytes]) -> dict[bytes, bytes]:
        if not self._is_script:
            environment = srun_guards.guarded(environment, self._guards, self._is_gang)
        return srun_guards.with_exports(environment)

    def launchers(self, pids: list[int]) -> set[int]:
        return {pid for pid in pids if os.path.basename(processes.link_of(pid, "exe")) == "srun"}

    def launched_handlers(self, number: int) -> Handlers:
        if self._is_script and (self._job.node_count > 1 or "SLURM_HET_SIZE" in os.environ):
            return steps.handlers_everywhere(self._run, number)
        return steps.handlers_here(number, self._job.raw_id)

    def terminate(self, pids: list[int]) -> None:
        """srun answers TERM by killing its tasks outright, so Slurm is asked to signal them instead."""
        launchers = self.launchers(pids)
        processes.terminate([pid for pid in pids if pid not in launchers])
        if launchers and not self._is_gang and self.is_job_running():
            with contextlib.suppress(Silence):
                self._job.commands.ask("scancel", "--signal=TERM", self._job.id, timeout=5)
