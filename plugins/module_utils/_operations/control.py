"""Cancelling and removing a job, and reading what a retry needs."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from typing import Any

from .._backends.base import Backend
from .._job import after, files, states
from .._job.errors import Conflict, InvalidJob
from .._job.store import Run, Store
from .cancel import cancel_runs
from .info import chosen_record, known_job
from .settle import history, settle


def cancel(backend: Backend, store: Store, request: dict[str, Any]) -> dict[str, Any]:
    job, before = known_job(backend, store, request)
    active = [record["run_number"] for record in before if record["state"] not in states.FINAL]
    if not request["check"]:
        cancel_runs(backend, list(map(job.run, active)), states.cancelled(), request["force"])
    ended = {record["run_number"]: record for record in history(backend, job)}
    records = [{**ended[number], "changed": True} for number in active if number in ended]
    return {"records": records or before[-1:]}


def stored(backend: Backend, store: Store, request: dict[str, Any]) -> dict[str, Any]:
    job, records = known_job(backend, store, request)
    record = chosen_record(records, request.get("run"))
    intent = job.run(record["run_number"]).intent
    return {
        "record": record,
        "spec": intent["spec"],
        "snapshot": intent["snapshot"],
        "members": intent["gang"].get("hosts", []),
    }


def remove(backend: Backend, store: Store, request: dict[str, Any]) -> dict[str, Any]:
    job, records = known_job(backend, store, request)
    runs = job.runs()
    for record in settle(backend, runs):
        if record["state"] not in states.FINAL:
            raise Conflict(f"{job.name} is {record['state']} (run {record['run_number']}). Cancel it first.")
    if not request["check"]:
        intents = _readable_intents(runs)
        for run in runs:
            with contextlib.suppress(files.UnreadableRecord):
                after.bequeath(run)
                backend.discard(run)
        if request["purge"]:
            for folder in {_folder_of_job_dirs(intent) for intent in intents}:
                _remove_tree(folder)
        job.mark_removed(runs[-1].number)
        for run in runs:
            discarded = run.path.with_name(f".removing-{os.urandom(4).hex()}")
            run.path.rename(discarded)
            _remove_tree(discarded)
        _remove_unused_snapshots(store, {intent["snapshot"] for intent in intents if intent["snapshot"]})
    return {"records": [{**records[-1], "changed": True}]}


def _readable_intents(runs: list[Run]) -> list[dict[str, Any]]:
    intents = []
    for run in runs:
        with contextlib.suppress(files.UnreadableRecord):
            intents.append(run.intent)
    return intents


def _folder_of_job_dirs(intent: dict[str, Any]) -> Path:
    folder = Path(intent["job_dir"]).parent
    if folder.name != intent["name"] or folder.parents[1] != Path(intent["data_root"]):
        raise InvalidJob(f"{folder} is not where jobyard keeps the JOB_DIRs of {intent['name']}, so it stays.")
    return folder


def _remove_tree(folder: Path) -> None:
    # Hosts that share a file system do this at the same moment, so judge by what is left.
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, children, _ in os.walk(folder):  # Some tools leave read-only folders.
            for child in (Path(parent, name) for name in children):
                if not child.is_symlink():
                    with contextlib.suppress(OSError):
                        child.chmod(0o700)
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder)


def _remove_unused_snapshots(store: Store, digests: set[str]) -> None:
    runs = [run for place in store.places() for job in store.jobs(place) for run in job.runs()]
    intents = _readable_intents(runs)
    if len(intents) == len(runs):
        for digest in digests - {intent["snapshot"] for intent in intents}:
            store.snapshot(digest).unlink(missing_ok=True)
