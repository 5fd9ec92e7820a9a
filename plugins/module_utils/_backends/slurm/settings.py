"""What the site has configured, as far as a job's supervisor must know of it."""

from __future__ import annotations

import contextlib
import re

from ..batch.commands import Silence
from .commands import Commands, on_cluster
from .options import minutes

_STOCK_KILL_WAIT = 30
_KILL_WAIT = re.compile(r"^KillWait\s*=\s*([0-9]+)", re.MULTILINE)
_SIGNALS_WHOLE_STEPS = re.compile(
    r"^(ProctrackType\s*=\s*proctrack/(linuxproc|pgid)|SignalChildrenProcesses\s*=\s*yes)", re.MULTILINE
)
_PREEMPTS = re.compile(r"^PreemptType\s*=\s*preempt/(?!none)", re.MULTILINE)


def configuration(commands: Commands, cluster: str | None) -> str:
    try:
        return commands.ask_once("scontrol", *on_cluster(cluster), "show", "config")
    except Silence:  # sbatch will have its say.
        return ""


def kill_wait(configured: str) -> int:
    """The seconds between Slurm's TERM and its KILL."""
    setting = _KILL_WAIT.search(configured)
    return int(setting[1]) if setting else _STOCK_KILL_WAIT


def signals_whole_steps(configured: str) -> bool:
    """Whether a signal for a step reaches all of its processes, and not only its tasks."""
    return bool(_SIGNALS_WHOLE_STEPS.search(configured))


def with_grace_time(commands: Commands, cluster: str | None, configured: str) -> dict[str, list[str]]:
    """The partitions and QOSs in which a preemption is announced, by the variable that names a job's own."""
    found: dict[str, list[str]] = {}
    if not _PREEMPTS.search(configured):
        return found
    with contextlib.suppress(Silence):
        shown = commands.ask_once("scontrol", *on_cluster(cluster), "--all", "--oneliner", "show", "partition")
        found["SLURM_JOB_PARTITION"] = re.findall(r"^PartitionName=(\S+) .*\bGraceTime=[1-9]", shown, re.MULTILINE)
        if "preempt/qos" in configured:
            argv = ["sacctmgr", "--noheader", "--parsable2", "show", "qos", "format=Name,GraceTime"]
            rows = [line.partition("|") for line in commands.ask_once(*argv, timeout=10).splitlines()]
            found["SLURM_JOB_QOS"] = [name for name, _, grace in rows if minutes(grace)]
    return found


def requeues_when_preempted(commands: Commands, partition: str, qos: str) -> bool:
    configured = configuration(commands, None)
    with contextlib.suppress(Silence):
        if "preempt/qos" not in configured:
            return bool(
                re.search(r"PreemptMode=\S*REQUEUE", commands.ask("scontrol", "--all", "show", "partition", partition))
            )
        argv = ["sacctmgr", "--noheader", "--parsable2", "show", "qos", f"name={qos}", "format=PreemptMode"]
        mode = commands.ask(*argv, timeout=10)
        if "cluster" not in mode:
            return "requeue" in mode
    return bool(re.search(r"^PreemptMode\s*=.*REQUEUE", configured, re.MULTILINE))
