"""What Slurm knows of the user's jobs, in one question for all of them."""

from __future__ import annotations

import os
import re

from ..batch.commands import Silence
from ..batch.queue import Listing, QueuedJob
from .commands import Commands, on_cluster

# squeue shows a flag in the place of the state. SIGNALING comes with the very TERM that announces a preemption.
_STATE_BEHIND = {
    **dict.fromkeys(["RESV_DEL_HOLD", "REQUEUE_HOLD", "SPECIAL_EXIT"], "PENDING"),
    **dict.fromkeys(["SIGNALING", "STOPPED", "RESIZING"], "RUNNING"),
}
# squeue's JSON changes shape with each release, and these fields do not.
_FIELDS = (
    "ArrayJobID:|,ArrayTaskID:|,State:|,Reason:|,RestartCnt:|,PreemptTime:|,Partition:|,TimeLeft:|,StartTime:|,Comment:"
)


def squeue(
    commands: Commands, cluster: str | None, job_id: str | None = None, timeout: float = 60, is_local: bool = False
) -> Listing:
    """`is_local` saves the request that asks for a federation's other clusters, and leaves out what they know."""
    which = f"--jobs={job_id}" if job_id else f"--user={os.getuid()}"
    argv = ["squeue", "--noheader", "--all", "--array", "--states=all", which, f"--Format={_FIELDS}"]
    if is_local:
        argv.append("--local")
    return parse(commands.ask(*argv, *on_cluster(cluster), timeout=timeout))


def parse(output: str) -> Listing:
    listing = {}
    for line in output.split("\n"):  # A comment may hold what else Python takes for the end of a line.
        fields = [field.strip() for field in line.split("|", 9)]
        if len(fields) == 10 and fields[0].isdecimal() and fields[4].isdecimal():
            number, task, state, reason, restarts, preempted, partition, time_left, start, comment = fields
            job_id = f"{number}_{task}" if task.isdecimal() else number
            state = _STATE_BEHIND.get(state, state)
            reason = "" if reason == "None" else reason
            expected = int(start) if state == "PENDING" and start.isdecimal() else None
            listing[job_id] = QueuedJob(
                job_id, state, reason, int(restarts), preempted[:1].isdigit(), partition, time_left, comment, expected
            )
    return listing


def accounted(commands: Commands, cluster: str | None, job_ids: list[str]) -> Listing:
    """Ask accounting, where there is any, about jobs that have left the queue."""
    try:
        argv = ["sacct", "--noheader", "--allocations", "--parsable2", "--format=JobID,State"]
        output = commands.ask(*argv, "--jobs=" + ",".join(job_ids), *on_cluster(cluster), timeout=10)
    except Silence:
        return {}
    jobs = [QueuedJob(*match) for match in re.findall(r"^([0-9]+(?:_[0-9]+)?)\|([A-Z_]+)", output, re.MULTILINE)]
    return {job.id: job for job in jobs if not job.is_live}
