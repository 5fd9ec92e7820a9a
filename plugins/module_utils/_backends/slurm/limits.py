"""A partition's limits. sbatch accepts a job that is over them, even with --test-only, and it then pends for ever."""

from __future__ import annotations

import math
import re

from ..._job.types import Receipt
from ..._store.store import Run
from ..base import Refused
from ..batch.queue import QueuedJob
from . import endings
from .batch import Batch
from .commands import Commands, on_cluster
from .options import Options, minutes
from .queue import squeue

# By the reason that Slurm gives such a job, the flag with which a QOS lifts the limit.
_LIFTED_BY = {"PartitionTimeLimit": "PartitionTimeLimit", "PartitionNodeLimit": "PartitionMaxNodes"}
_NO_NEEDS = ("job-name", "comment", "output", "error", "chdir", "time")
_TIME_AND_NODES = re.compile(r"^(\S+)\|(?:[0-9]+-)?(\S+)", re.MULTILINE)


def exceeded(commands: Commands, cluster: str | None, partition: str, time: str, nodes: int) -> dict[str, str]:
    """The limits that a job is over, each in words, by the reason that Slurm would give."""
    argv = ["sinfo", "--noheader", f"--partition={partition}", "--format=%l|%s", *on_cluster(cluster)]
    shown = _TIME_AND_NODES.search(commands.ask_once(*argv, timeout=5))
    over = {}
    if shown and (minutes(time) or 0) > (minutes(shown[1]) or float("inf")):
        over["PartitionTimeLimit"] = shown[1]
    if shown and shown[2].isdecimal() and nodes > int(shown[2]):
        over["PartitionNodeLimit"] = f"{shown[2]} node(s)"
    return over


def why_never(commands: Commands, options: Options, partition: str, nodes: int) -> str | None:
    """For a job that has not been submitted. Unless it names its QOS, any QOS may be the one that lifts a limit."""
    if "," in str(options.get("partition", "")):
        return None
    time = str(options.get("time-min", options.get("time")))
    for reason, allowed in exceeded(commands, str(options.get("clusters", "")), partition, time, nodes).items():
        chosen = [f"name={options['qos']}"] if "qos" in options else []
        flags = commands.run(["sacctmgr", "--noheader", "--parsable2", "show", "qos", *chosen, "format=Flags"], 5)
        if _LIFTED_BY[reason] not in flags.stdout:
            return f"it can never start ({reason}): partition {partition} allows {allowed} at most"
    return None


class Vetting:
    """Looking at jobs that have just been submitted. Of those that ask for the same, Slurm is asked about the first."""

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._partitions: dict[str, str] = {}

    def doubtful(self, run: Run, options: Options, receipt: Receipt) -> QueuedJob | None:
        """The job as Slurm has it, unless one like it was fine and its time is within the partition's."""
        cluster, nodes = receipt["cluster"], run.intent["nodes"]
        needs = repr([cluster, *sorted(item for item in options.items() if item[0] not in _NO_NEEDS)])
        partition = self._partitions.get(needs)
        if partition and not exceeded(self._commands, cluster, partition, str(options.get("time")), nodes):
            return None
        job = next(iter(squeue(self._commands, cluster, receipt["native_id"], timeout=5).values()), None)
        if job is None:
            return None
        shown = job if why_hopeless(run, job) else _foreseen(self._commands, cluster, job, nodes)
        if not endings.why_hopeless(shown) and "," not in job.partition:
            self._partitions[needs] = job.partition
        return shown if why_hopeless(run, shown) else job


def why_hopeless(run: Run, job: QueuedJob) -> str | None:
    """With --time-min, a job shows as over the limit until backfill shortens it."""
    if job.reason in ("PartitionConfig", "PartitionTimeLimit") and "time-min" in Batch(run).options:
        return None
    return endings.why_hopeless(job)


def _foreseen(commands: Commands, cluster: str | None, job: QueuedJob, nodes: int) -> QueuedJob:
    """Give a new job the reason that Slurm shows only once it has tried to start it, after any dependency."""
    if job.state != "PENDING" or "," in job.partition:
        return job
    for reason in exceeded(commands, cluster, job.partition, job.time_left, nodes):
        shown = commands.ask("scontrol", *on_cluster(cluster), "show", "job", job.id, timeout=5)
        details = dict(re.findall(r"\b(QOS|TimeMin)=(\S+)", shown))
        may_be_shortened = reason == "PartitionTimeLimit" and minutes(details.get("TimeMin", ""))
        if not may_be_shortened and _LIFTED_BY[reason] not in _flags_of(commands, details.get("QOS", "(null)")):
            return job._replace(reason=reason)
    return job


def _flags_of(commands: Commands, qos: str) -> str:
    if qos == "(null)":
        return ""
    return commands.ask(
        "sacctmgr", "--noheader", "--parsable2", "show", "qos", f"name={qos}", "format=Flags", timeout=5
    )


def most_memory(commands: Commands, options: Options) -> int:
    """In MiB: the most that a job can have on the largest node of its partitions."""
    cluster, partitions = str(options.get("clusters", "")), str(options.get("partition", ""))
    with commands.reading("scontrol"):
        caps = {
            each["PartitionName"]: int(each["MaxMemPerNode"]) if each.get("MaxMemPerNode", "").isdecimal() else math.inf
            for each in _described(commands, cluster, "partition")
            if (each.get("PartitionName") in partitions.split(",") if partitions else each.get("Default") == "YES")
        }
        sizes = [
            min(int(node["RealMemory"]) - int(node.get("MemSpecLimit", 0)), caps[partition])
            for node in _described(commands, cluster, "node")
            for partition in caps.keys() & node.get("Partitions", "").split(",")
        ]
    if not sizes:
        raise Refused(f"resources.memory: auto finds no node in partition {partitions or '(default)'}.")
    return int(max(sizes))


def _described(commands: Commands, cluster: str, kind: str) -> list[dict[str, str]]:
    """Of a name that comes twice, the first counts: a line ends with an administrator's free text."""
    shown = commands.ask("scontrol", *on_cluster(cluster), "--all", "--oneliner", "show", kind)
    return [dict(reversed(re.findall(r"\b(\w+)=(\S+)", line))) for line in shown.splitlines()]
