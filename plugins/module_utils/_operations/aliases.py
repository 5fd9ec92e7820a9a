"""One host under several inventory names. A run is filed under the name that it was submitted by.

Two names are one host if the store, the boot id and the host name all match. Clones of a machine share its machine id.
"""

from __future__ import annotations

import heapq
import itertools
import os
import time
from collections.abc import Iterator

from .._backends.base import Backend
from .._job.types import Point, Record
from .._machine import processes
from .._store import files
from .._store.record import counts
from .._store.store import Run, StoredJob
from .ageing import intent_of
from .settle import is_being_submitted


def runs_under_other_names(backend: Backend, job: StoredJob) -> list[Run]:
    """Of the copies that the members of a gang have, this gives one, and none if `job` has its own."""
    others = _under_other_names(backend, job)
    if not others:
        return []
    seen, found = {intent["key"] for intent in map(intent_of, job.runs()) if intent}, []
    readable = [run for other in others for run in other.runs() if intent_of(run)]
    for run in sorted(readable, key=lambda run: run.intent["gang"].get("node", 0)):
        if run.intent["key"] not in seen:
            seen.add(run.intent["key"])
            found.append(run)
    return found


def _under_other_names(backend: Backend, job: StoredJob) -> list[StoredJob]:
    if not backend.is_filed_by_host:
        return []
    kind, here = backend.site["backend"], processes.identity(os.getpid())
    target_folders = [
        target_folder for target_folder in files.names_in(job.path.parents[1]) if target_folder.startswith(f"{kind}-")
    ]
    found = []
    for other in (
        job.store.job(target_folder, job.name)
        for target_folder in sorted(target_folders)
        if target_folder != job.target_folder
    ):
        for intent in filter(None, map(intent_of, itertools.islice(other.latest_first(), 1))):
            submitter = intent["submitter"]
            is_this_machine = (submitter["machine"], submitter["boot_id"]) == (here["machine"], here["boot_id"])
            # One host may submit to several clusters, under a name for each.
            if is_this_machine and intent["site"].get(kind) == backend.site.get(kind):
                found.append(other)
    return found


def in_order(own: list[Run], others: list[Run]) -> list[Run]:
    """From oldest to newest, without those that were withdrawn."""
    runs = list(filter(counts, [*own, *others]))
    return sorted(runs, key=_recency) if others else runs


def _recency(run: Run) -> tuple[str, int]:
    """A run that cannot be read counts as the latest, so that it is not overlooked."""
    intent = intent_of(run)
    return intent["submitted_at"] if intent else "~", run.number


def latest_first(backend: Backend, job: StoredJob) -> Iterator[Run]:
    """The runs under all the host's names, read only as far as they are taken. Of a gang's copies, `job`'s is first."""

    def precedence(run: Run) -> tuple[tuple[str, int], bool, int]:
        intent = intent_of(run)
        node = intent["gang"].get("node", 0) if intent else 0
        return _recency(run), run.job.target_folder == job.target_folder, -node

    others = [filter(intent_of, other.latest_first()) for other in _under_other_names(backend, job)]
    return filter(counts, heapq.merge(job.latest_first(), *others, key=precedence, reverse=True))


def all_runs(backend: Backend, job: StoredJob) -> list[Run]:
    return in_order(job.runs(), runs_under_other_names(backend, job))


def has_lost_race(backend: Backend, run: Run, known: list[Run]) -> bool:
    """For a run that has just been published. Of two that meet, the one with the first name waits and wins."""
    seen = {each.path for each in known}
    for rival in runs_under_other_names(backend, run.job):
        if rival.path not in seen:
            while run.job.target_folder < rival.job.target_folder and is_being_submitted(rival):
                time.sleep(0.05)
            if counts(rival):
                return True
    return False


def as_known_here(record: Record, run: Run, host: str) -> Record:
    """The record of a run that is filed under another name, which the caller's inventory need not have."""
    intent = intent_of(run)
    if not intent:
        return record
    gang = intent["gang"]
    other = gang["hosts"][gang["node"]] if gang else intent["target"]

    def renamed(hosts: list[str]) -> list[str]:
        return [host if gang and each == other else each for each in hosts]

    points: list[Point] = [
        {**each, "hosts": renamed(each["hosts"])} if "hosts" in each else each for each in record["points"]
    ]
    record = {**record, "hosts": renamed(record["hosts"]), "points": points}
    for key in ("target", "log_host", "failed_host"):
        if record[key] == other:
            record[key] = host
    return record
