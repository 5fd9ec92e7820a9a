"""Cancelling a job, and reading what a retry needs."""

from __future__ import annotations

from .._backends.base import Backend
from .._job import states
from .._job.messages import ControlReply, ControlRequest, JobRequest, StoredReply
from .._job.types import Record
from .._store import metrics
from .._store.record import counts
from .._store.store import Store
from .cancel import cancel_runs
from .info import chosen_record, known_job
from .settle import settle


def cancel(backend: Backend, store: Store, request: ControlRequest) -> ControlReply:
    job, before = known_job(backend, store, request)
    active = [record["run_number"] for record in before if record["state"] not in states.FINAL]
    if not request["check"]:
        cancel_runs(backend, list(map(job.run, active)), states.cancelled(), request["force"])
    ended = [run for run in map(job.run, active) if counts(run)]
    records: list[Record] = [{**record, "changed": True} for record in settle(backend, ended)]
    return {"records": records or before[-1:]}


def stored(backend: Backend, store: Store, request: JobRequest) -> StoredReply:
    job, records = known_job(backend, store, request)
    record = chosen_record(backend, job, records[-1], request.get("run"))
    run = job.run(record["run_number"])
    spec, field = run.current_spec(), metrics.field_of(run)
    if field:  # A later submit may have given it.
        spec["metrics"] = field
    return {
        "record": record,
        "spec": spec,
        "snapshot": run.intent["snapshot"],
        "members": run.intent["gang"].get("hosts", []),
    }
