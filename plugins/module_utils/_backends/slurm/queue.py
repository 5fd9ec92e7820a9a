"""What Slurm knows of the user's jobs, in one question for all of them."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections import defaultdict
from pathlib import Path
from typing import Dict, NamedTuple, cast

from ..._job.typed import TypedDict
from ..._store import files
from .commands import Commands, Silence, on_cluster

_ENDED = frozenset(
    {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"}
)
# squeue shows a flag in the place of the state. SIGNALING comes with the very TERM that announces a preemption.
_STATE_BEHIND = {
    **dict.fromkeys(["RESV_DEL_HOLD", "REQUEUE_HOLD", "SPECIAL_EXIT"], "PENDING"),
    **dict.fromkeys(["SIGNALING", "STOPPED", "RESIZING"], "RUNNING"),
}
# squeue's JSON changes shape with each release, and these fields do not.
_FIELDS = (
    "ArrayJobID:|,ArrayTaskID:|,State:|,Reason:|,RestartCnt:|,PreemptTime:|,Partition:|,TimeLeft:|,StartTime:|,Comment:"
)
# A renewal is two requests to slurmctld, so this makes six in the busiest minute.
_INTERVAL = 24


class SlurmJob(NamedTuple):
    id: str  # 12, or 12_3 for a task of an array.
    state: str
    reason: str = ""
    restarts: int = 0
    was_preempted: bool = False
    partition: str = ""
    time_left: str = ""
    comment: str = ""
    expected_start: int | None = None  # In seconds since 1970, for a pending job that Slurm has planned.

    @property
    def is_live(self) -> bool:
        """Releases add states, and one that we do not know may well hold processes."""
        return self.state not in _ENDED


Listing = Dict[str, SlurmJob]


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
            listing[job_id] = SlurmJob(
                job_id, state, reason, int(restarts), preempted[:1].isdigit(), partition, time_left, comment, expected
            )
    return listing


def by_task(listing: Listing) -> dict[int | None, Listing]:
    """Split a listing, so that the tasks of a large array do not each search all of it."""
    parts: dict[int | None, Listing] = defaultdict(dict)
    for job_id, job in listing.items():
        task = job_id.partition("_")[2]
        parts[int(task) if task else None][job_id] = job
    return parts


def accounted(commands: Commands, cluster: str | None, job_ids: list[str]) -> Listing:
    """Ask accounting, where there is any, about jobs that have left the queue."""
    try:
        argv = ["sacct", "--noheader", "--allocations", "--parsable2", "--format=JobID,State"]
        output = commands.ask(*argv, "--jobs=" + ",".join(job_ids), *on_cluster(cluster), timeout=10)
    except Silence:
        return {}
    jobs = [SlurmJob(*match) for match in re.findall(r"^([0-9_]+)\|([A-Z_]+)", output, re.MULTILINE)]
    return {job.id: job for job in jobs if not job.is_live}


class _StoredListing(TypedDict, total=False):
    jobs: list[SlurmJob]  # They come back as lists.
    expected_starts: dict[str, int]  # Apart, since a run of release 0.1.0 reads this file too, and takes no longer row.
    silence: str  # In their place, if Slurm did not answer.


class SharedListing:
    """One listing for all who wait on a login node, so that waiting for more jobs asks Slurm no more often."""

    def __init__(self, commands: Commands, cluster: str | None, folder: Path) -> None:
        self._commands = commands
        self._cluster = cluster
        self._folder = folder / (cluster or "own")
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def recent(self) -> Listing | None:
        """Return the last listing without a wait, and have it renewed in the background when that is due."""
        try:
            stored = files.read(self._folder / "listing.json", _StoredListing)
        except files.UnreadableRecord:
            stored = None
        if stored is None:
            return None
        if self._claim_interval():
            self._renew_in_background()
        if "silence" in stored:
            raise Silence(stored["silence"])
        starts = stored.get("expected_starts", {})
        return {row[0]: SlurmJob(*row)._replace(expected_start=starts.get(row[0])) for row in stored["jobs"]}

    def fresh(self, is_local: bool = False) -> Listing:
        self._claim_interval()
        try:
            listing = squeue(self._commands, self._cluster, is_local=is_local)
        except Silence as silence:
            files.replace(self._folder / "listing.json", _StoredListing(silence=str(silence)))
            raise
        rows = [cast(SlurmJob, job[:-1]) for job in listing.values()]
        starts = {job.id: job.expected_start for job in listing.values() if job.expected_start}
        files.replace(self._folder / "listing.json", _StoredListing(jobs=rows, expected_starts=starts))
        return listing

    def _claim_interval(self) -> bool:
        claim = self._folder / f"turn-{int(time.time() // _INTERVAL)}"
        try:
            claim.touch(exist_ok=False)
        except FileExistsError:
            return False
        for earlier in self._folder.glob("turn-*"):
            # A neighbour may be another login node's present, by its own clock.
            if abs(int(earlier.name[5:]) - int(claim.name[5:])) > 2:
                earlier.unlink(missing_ok=True)
        return True

    def _renew_in_background(self) -> None:
        # A slurmctld that is down takes many seconds to say so, and the log must flow meanwhile.
        if os.fork():
            return
        try:
            os.setsid()
            for fd in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), fd)
            with contextlib.suppress(Silence):
                self.fresh(is_local=True)  # Whoever misses a job in it asks again, in full.
        finally:
            os._exit(0)
