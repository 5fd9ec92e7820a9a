"""Assigning a run's processes to a ring of hosts, round robin, from a cursor that lasts across jobs.

The host with the cursor also leads the run, even if it gets no process. So it sees every run of the name, and the rules
for a repeated or raced submit hold wherever the processes land.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
from collections import Counter
from pathlib import Path

from ..._job.gang import node_hosts
from ..._job.messages import SubmitRequest
from ..._job.states import FINAL
from ..._job.types import Gang, Record, Start
from ..._store import files
from ..._store.store import Run, StoredJob


def assign_hosts(run: Run, request: SubmitRequest, history: list[Record]) -> None:
    """Give a run that is not yet published its hosts. Except in a check, this moves the cursor."""
    readable = (record for record in reversed(history) if record["fingerprint"])
    last = next((run.job.run(record["run_number"]) for record in readable if _may_save(run.job, record)), None)
    run.intent["gang"] = assigned_gang(run.job, request, last)
    run.intent["nodes"] = len(node_hosts(run.intent))


def _may_save(job: StoredJob, record: Record) -> bool:
    """A run that ended before any process began, as a refused resume does, has left no checkpoint."""
    attempts = job.run(record["run_number"]).attempts()
    return record["state"] not in FINAL or any(attempt.read("start", Start) for attempt in attempts)


def assigned_gang(job: StoredJob, request: SubmitRequest, last: Run | None) -> Gang:
    """The request's gang has every host that could take part. Keep the leader, and those that get a process."""
    gang, round_robin = request["gang"], request["round_robin"]
    ring, count, lines = round_robin["ring"], round_robin["count"], round_robin["lines"]
    resumes = request["spec"]["resume"] or request.get("is_retry")
    # Its checkpoints may be on the last run's hosts alone.
    earlier = last.intent["gang"].get("dealt", []) if last and resumes else []
    kept = [host for host in dict.fromkeys(earlier) if host in ring]
    if len(earlier) == count and set(earlier) <= set(ring):
        assigned = earlier
    elif kept:
        others = list((Counter(ring) - Counter(kept)).elements())
        assigned = list(itertools.islice(itertools.cycle(kept + others), count))
    else:
        digest = hashlib.sha256(json.dumps(ring).encode()).hexdigest()[:16]
        cursor = job.store.cursor(request["target_folder"], digest)
        first = _position(cursor) if request["check"] else _advance(cursor, count)
        assigned = [ring[position % len(ring)] for position in range(first, first + count)]
    procs = Counter(assigned)
    # Without a last run to go by, the newest checkpoint may be on any of them.
    searches_all = resumes and not earlier and request["spec"]["_singa"]["workspace"]
    members = [node for node, host in enumerate(gang["hosts"]) if node == 0 or procs[host] or searches_all]
    left_out = {}
    if last and earlier and last.intent["spec"]["_singa"]["workspace"] == request["spec"]["_singa"]["workspace"]:
        left_out = {host: last.intent["key"] for host in earlier if host not in (gang["hosts"][0], *procs)}
    return {
        **gang,
        "left_out": left_out,
        "hosts": [gang["hosts"][node] for node in members],
        "addresses": [gang["addresses"][node] for node in members],
        "procs": [procs[gang["hosts"][node]] for node in members],
        "dealt": assigned,
        "host_lines": [lines[host] for host in assigned],
    }


def _position(cursor: Path) -> int:
    return cursor.stat().st_size if cursor.exists() else 0


def _advance(cursor: Path, count: int) -> int:
    """Return where the cursor stood. It is the file's length, since appends need no lock to get separate stretches."""
    cursor.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(cursor, "ab", buffering=0, opener=files.open_private) as file:
        file.write(b"." * count)
        return os.lseek(file.fileno(), 0, os.SEEK_CUR) - count
