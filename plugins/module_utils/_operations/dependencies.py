"""Resolving the names in a job's `after` to runs."""

from __future__ import annotations

from .._backends.base import Backend
from .._job import states
from .._job.errors import InvalidJob, Unreachable
from .._job.kinds import suggestion
from .._job.messages import Request, SubmitRequest
from .._job.types import Predecessor, Spec
from .._store import after
from .._store.store import Store, StoredJob
from . import aliases
from .settle import settle


def with_references(backend: Backend, store: Store, request: SubmitRequest) -> Spec:
    """The request may say which run a name means. Any other name means the latest run of that job on this target."""
    spec = request["spec"].copy()
    stored, brought = spec.pop("_after", {}), request.get("after", {})
    resolved = {}
    for name in spec.get("after", ()):
        if name in brought:
            resolved[name] = _located(backend, store.job(request["target_folder"], name), brought[name])
        elif name in stored and not stored[name]["is_here"]:
            resolved[name] = stored[name]
        else:
            resolved[name] = _latest(backend, store, request, name)
        if request.get("is_retry") and name not in brought:
            _check_worth_retrying(spec["name"], name, resolved[name])
    return {**spec, "_after": resolved} if resolved else spec


def _latest(backend: Backend, store: Store, request: Request, name: str) -> Predecessor:
    job = store.job(request["target_folder"], name)
    records = settle(backend, aliases.all_runs(backend, job))
    if not records:
        others = [each.name for each in store.jobs(request["target_folder"]) if each.runs() and each.name != name]
        advice = suggestion(name, others, "jobs") if others else "Run it first."
        raise InvalidJob(f'after: there is no job "{name}" on {request["host"]}. {advice}')
    if not records[-1]["key"]:
        raise Unreachable(f"after: the record of {name} cannot be read: {records[-1]['message']}")
    return _located(backend, job, after.reference_to(records[-1], is_here=True))


def _located(backend: Backend, job: StoredJob, predecessor: Predecessor) -> Predecessor:
    for run in aliases.runs_under_other_names(backend, job) if predecessor["is_here"] else ():
        if run.intent["key"] == predecessor["key"]:
            return {**predecessor, "place": run.job.target_folder}
    return predecessor


def _check_worth_retrying(own_name: str, name: str, predecessor: Predecessor) -> None:
    if predecessor["state"] in states.FINAL and predecessor["state"] != "succeeded":
        mend = f"Retry {name} first, or give" if predecessor["is_here"] else "That is another target, so give"
        why = after.why_not_after(name, predecessor, predecessor["state"])
        raise InvalidJob(f"{own_name} cannot be retried alone: {why}. {mend} retry the file that holds both.")
