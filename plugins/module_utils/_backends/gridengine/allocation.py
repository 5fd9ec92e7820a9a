"""The Grid Engine job that this process is in."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal
import time
from pathlib import Path

from ..._job.types import Outcome
from ..._store.store import Run
from ..batch.commands import Silence
from ..batch.qsub.allocation import QsubAllocation
from ..batch.qsub.options import limit_in
from ..batch.standard import supervise as standard
from .dialect import GridEngine, GridEngineDialect
from .outlasting import fork_supervisor

# On top of the grace: for the other nodes to notice, and for the sentinel's second look.
_STOP_MARGIN = 10


def supervise(run_path: str, *arguments: str) -> None:
    fork_supervisor(patience=Run(Path(run_path)).intent["site"]["timeouts"]["stop"] + _STOP_MARGIN)
    standard.supervise(GridEngineJob, run_path, *arguments)


class GridEngineJob(QsubAllocation):
    backend = GridEngine
    commands: GridEngineDialect
    job_variable = "JOB_ID"
    hosts_variable = "PE_HOSTFILE"
    stop_signals = (signal.SIGUSR2, signal.SIGTERM)
    other_signals = (signal.SIGUSR1,)  # It comes before a suspension, and at s_rt.
    requeue_code = 99
    reserved_codes = (100,)  # It would leave the job in the queue for good.

    @classmethod
    def here(cls, run: Run) -> GridEngineJob:
        job = cls(run, os.environ["JOB_ID"], os.environ.get("HOSTNAME") or os.uname().nodename)
        job.prefers_requeue = run.task is not None  # A further job would wait for the whole array.
        with contextlib.suppress(OSError, KeyError):  # The limit began before the prolog and the login profile.
            config = Path(os.environ["SGE_JOB_SPOOL_DIR"], "config")
            job.began_at -= max(0, time.time() - config.stat().st_mtime)
            job.kill_wait = int("".join(re.findall(r"^notify=([0-9]+)", config.read_text(), re.MULTILINE)) or 0)
        return job

    def command_on(self, host: str, argv: list[str]) -> list[str]:
        # If a task dies of a signal, Grid Engine deletes its job, and a lost node would pass for a qdel.
        outliving = ["/bin/sh", "-c", 'trap : USR1 USR2; "$@" || exit 1', "sh", *argv]
        return ["qrsh", "-inherit", "-nostdin", host, f"exec {shlex.join(outliving)}"]  # A shell reads it again.

    def signals_to_ignore(self) -> list[signal.Signals]:
        """They come because jobyard asks for -notify, and would kill the program."""
        options, checkpoint = self.commands.options_of(self.run), self.run.current_spec().get("checkpoint")
        if "-notify" in options or "-l s_rt" in options:
            return []
        wanted = checkpoint and checkpoint.get("signal")
        return [each for each in (signal.SIGUSR1, signal.SIGUSR2) if each.name != f"SIG{wanted}"]

    def time_limit(self) -> float:
        limits = re.findall(r"\bh_rt=([0-9:]+)", self.commands.details(self.id, "hard resource_list"))
        queue = os.environ["QUEUE"]
        try:
            shown = self.commands.ask("qconf", "-sq", f"{queue}@{self.node}", timeout=10)
            limits += re.findall(r"^h_rt +([0-9:]+) *$", shown, re.MULTILINE)
        except Silence:
            limits.append(self.run.intent["scheduler_request"].get("notes", {}).get(queue, ""))
        return min([super().time_limit(), *map(limit_in, limits)])

    def why_stopped(self) -> Outcome | None:
        may_ask = True
        try:
            job = self.commands.listing(None, timeout=10).get(self.id)
            if job and job.state == "COMPLETING":
                return self.commands.cancelled()
        except Silence as silence:
            may_ask = "denied" not in str(silence)
        if self.has_reached_limit():
            return self.commands.timed_out()
        # Only qdel and the limits are announced. A job that is rescheduled is killed without notice.
        return self.commands.cancelled() if not may_ask and "USR2" in self.signals_received else None
