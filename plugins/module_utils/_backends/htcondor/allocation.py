"""The HTCondor job that this process is in. A node cannot ask the schedd, so all is read from the job's own files."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ..._job import states
from ..._job.gang import procs_of
from ..._job.types import Outcome
from ..._store.store import Run
from ..batch.dialect import forced_requeue
from ..batch.standard import supervise as standard
from ..batch.standard.allocation import Allocation
from .dialect import REQUEUE_CODE, TIME_TO_LEAVE, HTCondor


def supervise(run_path: str) -> None:
    # HTCondor tells each library to use all of the slot's CPUs, which several ranks have to share.
    if procs_of(Run(Path(run_path)).intent["spec"]) > 1:
        for name in [name for name in os.environ if name.endswith("_NUM_THREADS")]:
            del os.environ[name]
    standard.supervise(HTCondorJob, run_path)


class HTCondorJob(Allocation):
    backend = HTCondor
    requeue_code = REQUEUE_CODE
    prefers_requeue = True
    can_submit = False

    @classmethod
    def here(cls, run: Run) -> Allocation:
        job = cls(run, _attribute("ClusterId"), _attribute("Machine", "_CONDOR_MACHINE_AD"))
        job.kill_wait = run.intent["site"]["timeouts"]["stop"] + TIME_TO_LEAVE
        return job

    @classmethod
    def slot(cls) -> int | None:
        return int(_attribute("ProcId")) if _attribute("JobyardTag").endswith(":") else None

    def mark(self) -> str:
        return f"_CONDOR_JOB_AD={os.environ['_CONDOR_JOB_AD']}"

    def hosts(self) -> list[str]:
        return [slot.rpartition("@")[2] for slot in (_attribute("AllRemoteHosts") or self.node).split(",")]

    def place(self) -> tuple[int, str]:
        return int(os.environ.get("_CONDOR_PROCNO", "0")), _attribute("NumShadowStarts")

    def why_stopped(self) -> Outcome | None:
        """All three come as TERM. Whoever reads the run finds out from the schedd whether it is to start again."""
        cause = states.failed("lost", "HTCondor evicted, held or removed it")
        return forced_requeue(self.run, cause) if self.was_told_to_stop else None


def _attribute(name: str, ad: str = "_CONDOR_JOB_AD") -> str:
    found = re.search(rf'^{name} = "?(.*?)"?$', Path(os.environ[ad]).read_text(errors="replace"), re.MULTILINE)
    return found[1] if found else ""
