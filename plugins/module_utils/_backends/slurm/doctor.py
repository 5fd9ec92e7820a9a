"""Whether Slurm answers, and would take a job with the inventory's options."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ..._doctor.checks import BackendChecks
from ..._doctor.findings import failed, ok, warning
from ..._job.errors import Unreachable
from ..._job.messages import Finding
from ..._job.types import Site, Spec
from ..._store.store import Run
from . import node_faults
from .commands import Commands, on_cluster
from .options import as_arguments, effective

_OLDEST_TRIED = (22, 5)
_TIMEOUT = 20


class SlurmChecks(BackendChecks):
    def examine(self, site: Site, trial: Spec, secrets: dict[str, str]) -> list[Finding]:
        commands, options = Commands(site), effective(trial, {}, site["slurm"])
        cluster = on_cluster(str(options.get("clusters", "")))
        try:
            version = commands.ask("sinfo", "--version", timeout=_TIMEOUT).strip()
            nodes = commands.ask("sinfo", "--noheader", "--Node", "--format=node %N %t", *cluster, timeout=_TIMEOUT)
            flags = as_arguments(options)
            verdict = commands.run(["sbatch", "--test-only", *flags], _TIMEOUT, script="#!/bin/bash\n")
        except Unreachable as error:
            mend = "See that `sinfo` works in a login shell there. jobyard_env can also set PATH and SLURM_CONF."
            return [failed("slurm", str(error).partition(" Is this")[0].rstrip("."), mend)]
        states = dict(re.findall(r"^node (\S+) (\S+)", nodes, re.MULTILINE))
        up = [state for state in states.values() if not re.match(r"down|drain|drng|fail|inval|.*\*", state)]
        answer = f"{version} answers; {len(up)} of {len(states)} nodes are up"
        if not up:
            return [failed("slurm", answer, "`sinfo -R` says why. Jobs wait until a node is back.")]
        if verdict.exit_code != 0:
            refusal = f"{answer}, but it would refuse a job with only the inventory's options: {verdict.words}"
            return [warning("slurm", refusal, "Put what the site asks for, such as an account, into jobyard_slurm.")]
        release = re.search(r"([0-9]+)\.([0-9]+)", version)
        if release and (int(release[1]), int(release[2])) < _OLDEST_TRIED:
            return [warning("slurm", f"{answer}, but jobyard has met no Slurm before 22.05", "Try a small job first.")]
        return [ok("slurm", f"{answer}, and it would take a job")]

    def fault_of_home(self, path: Path, volume: os.statvfs_result) -> Finding | None:
        if not volume.f_flag & os.ST_NOEXEC:
            return None
        problem = f"{path} is mounted noexec, so slurm.script cannot run"
        return warning("home", problem, "Set jobyard_home to a folder that is not.")

    def fault_of_nodes(self, run: Run, timeout: float) -> Finding | None:
        return node_faults.faults(run, timeout)

    def await_departure(self, run: Run) -> None:
        node_faults.await_departure(run)
