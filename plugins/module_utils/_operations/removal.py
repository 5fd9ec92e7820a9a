"""Removing a job, or the old runs of many, and accounting for the disk that they take."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from .._backends.base import Backend
from .._job import states
from .._job.errors import Conflict, InvalidJob
from .._job.messages import ControlReply, ControlRequest, DiskRow, PruneRequest
from .._job.types import Record
from .._machine import disk
from .._store import after, files, removing
from .._store.data_root import data_root_of
from .._store.record import counts
from .._store.store import Run, Store, StoredJob
from . import folders, leftovers, on_end, unused_environments
from .ageing import expired, intent_of
from .info import known_job
from .pooled import Pooled
from .settle import history, settle

_ASIDE = ".removing-"


def remove(backend: Backend, store: Store, request: ControlRequest) -> ControlReply:
    job, records = known_job(backend, store, request)
    runs = job.runs()
    for run, record in zip(runs, settle(backend, runs)):
        if record["state"] not in states.FINAL and counts(run):
            raise Conflict(f"{job.name} is {record['state']} (run {record['run_number']}). Cancel it first.")
    job_dirs = _job_dirs(job, runs, request)
    in_use = _used_by([run for run in store.runs() if run.job.path != job.path and not run.has("outcome")])
    purged, pooled = _unused(job_dirs, in_use) if request["purge"] else [], Pooled(store, store.runs(), request)
    removal = _Removal(job, runs, runs, purged)
    row = removal.account(job_dirs, pooled)
    if not request["check"] and not removal.carry_out(backend):
        raise Conflict(f"{job.name} has just been submitted again. Cancel it first.")
    shared = leftovers.clear(store, runs, request["check"])
    return {"records": [{**records[-1], "changed": True}], "disk": [row, pooled.clear(shared, purged)]}


def prune(backend: Backend, store: Store, request: PruneRequest) -> ControlReply:
    """Every job that takes any space has a row of `disk`, whether or not it loses a run."""
    names, cutoff = request["names"], time.time() - request["older_than"]
    jobs = [job for job in store.jobs(request["target_folder"]) if names is None or job.name in names]
    settle(backend, [run for job in jobs for run in job.runs() if not run.has("outcome")])
    everywhere = store.runs()
    old = set(expired(everywhere, names, cutoff))
    in_use = _used_by([run for run in everywhere if run not in old])
    by_job: dict[Path, list[Run]] = {job.path: [] for job in jobs}
    for run in everywhere:
        by_job.get(run.job.path, []).append(run)
    records: list[Record] = []
    rows, gone, all_purged, pooled = [], [], [], Pooled(store, everywhere, request)
    for job in jobs:
        runs, latest = by_job[job.path], history(backend, job)[-1:]
        going, job_dirs = [run for run in runs if run in old], _job_dirs(job, runs, request)
        may_purge = request["purge"] and all(intent_of(run) for run in runs if run not in old)
        unused = _unused(job_dirs, in_use) if may_purge else []
        # A host that shares the folder, but not the store, may have a later run in it.
        purged = [path for path in unused if not disk.has_changed_since(path, cutoff)]
        removal = _Removal(job, runs, going, purged)
        row = removal.account(job_dirs, pooled)
        if (going or purged) and not request["check"] and not removal.carry_out(backend):
            going, row = [], _Removal(job, runs, [], []).account(job_dirs, pooled)
        records += [{**record, "changed": bool(going)} for _, record in latest]
        rows += [row] if runs or job_dirs else []
        gone += going
        all_purged += purged
    shared = leftovers.clear(store, gone, request["check"])
    freed, kept = unused_environments.clear(store, gone, cutoff, request["check"])
    shared["freed_bytes"] += freed
    shared["kept_bytes"] += kept
    return {"records": records, "disk": [*rows, pooled.clear(shared, all_purged)]}


class _Removal:
    """The oldest of a job's runs, or all, and the JOB_DIRs that go with them."""

    def __init__(self, job: StoredJob, runs: list[Run], going: list[Run], job_dirs: list[Path]) -> None:
        self._job = job
        self._runs = runs
        self._going = going
        self._job_dirs = job_dirs

    def account(self, all_job_dirs: list[Path], pooled: Pooled) -> DiskRow:
        staying = [run.path for run in self._runs[len(self._going) :]]
        staying += [path for path in all_job_dirs if path not in self._job_dirs]
        return {
            "name": self._job.name,
            "removed_runs": [run.number for run in self._going if counts(run)],
            "freed_bytes": disk.size_of([*(run.path for run in self._going), *self._job_dirs], pooled.inodes),
            "kept_bytes": disk.size_of(staying, pooled.inodes),
        }

    def carry_out(self, backend: Backend) -> bool:
        """Does nothing, and says so, if a run has come since the plan. It may need what was to go."""
        job = self._job
        on_end.wait_for(self._going)
        with removing.announced(job):
            if self._has_new_run():
                return False
            for run in self._going:
                with contextlib.suppress(files.UnreadableRecord):
                    after.bequeath(run)
                    backend.discard(run)
            folders.remember(job, self._going, self._job_dirs)
            for run in self._going[-1:]:
                job.mark_removed(run.number)
            # Each goes at once, so nobody meets half of one. Runs go first, so no success outlives its outputs.
            for path in (*(run.path for run in self._going), *self._job_dirs):
                with contextlib.suppress(FileNotFoundError):
                    path.rename(path.with_name(f"{_ASIDE}{os.urandom(4).hex()}"))
        parents = {path.parent for path in self._job_dirs}
        for folder in (job.path, *parents):
            for name in files.names_in(folder):
                if name.startswith(_ASIDE):
                    disk.delete(folder / name)
        self._drop_if_empty(parents)
        return True

    def _has_new_run(self) -> bool:
        return bool({run.number for run in self._job.runs()} - {run.number for run in self._runs})

    def _drop_if_empty(self, parents: set[Path]) -> None:
        for folder in parents:
            with removing.announced(self._job):
                if not self._has_new_run() and files.names_in(folder) == [files.IGNORE_MARKER]:
                    disk.delete(folder)


def _used_by(runs: list[Run]) -> set[str]:
    """A folder can have several paths, such as /scratch and /lustre/scratch."""
    return {os.path.realpath(intent["job_dir"]) for intent in map(intent_of, runs) if intent}


def _unused(job_dirs: list[Path], in_use: set[str]) -> list[Path]:
    return [path for path in job_dirs if os.path.realpath(path) not in in_use]


def _job_dirs(job: StoredJob, runs: list[Run], request: ControlRequest | PruneRequest) -> list[Path]:
    """In this host's folder, with those of runs that were removed earlier. Another host's may hold later ones."""
    try:
        root = data_root_of(job.store, request["site"], request["host"])
        roots = {root / request["target_folder"] / job.name: root}
    except InvalidJob:  # A variable in it has no value now. Each run has noted where its own folder is.
        roots = {}
    recorded = {Path(each["job_dir"]): Path(each["data_root"]) for each in map(intent_of, runs) if each}
    roots.update({path.parent: root for path, root in recorded.items()})
    found = []
    for folder, root in roots.items():
        is_in_place = folder == root / folder.parent.name / job.name and folder.parent.name != ".."
        if is_in_place and not folder.is_symlink():
            paths = [folder / name for name in files.names_in(folder) if name != files.IGNORE_MARKER]
            found += [path for path in paths if folder.parent.name == request["target_folder"] or path in recorded]
        elif request["purge"]:
            raise InvalidJob(f"{folder} is not where jobyard keeps the JOB_DIRs of {job.name}. Leave out purge.")
    foreign = folders.of_other_projects(job, request.get("projects", {}).get(job.name))
    return [path for path in found if path.name not in foreign]
