"""What a user has to know about a new run: what has changed since the last, and whether it goes on from there."""

from __future__ import annotations

import os

from .._backends.base import Backend
from .._backends.registry import BACKENDS
from .._job.errors import Conflict, OtherFiles
from .._job.fingerprint import contents_of, describe, difference, former_digest, parts
from .._job.messages import Changes, Comparison, ManifestReply, ManifestRequest, Resumption
from .._job.types import Record, Spec
from .._store import amendment
from .._store.job_dir import starts_elsewhere
from .._store.record import may_have_worked
from .._store.store import Run, Store

_MOST_FILES = 6
_compared: dict[tuple[str | None, str | None], str] = {}  # The many jobs of one submit tend to ship the same.


def compare(run: Run, earlier: list[tuple[Run, Record]], is_sent: bool = False) -> Comparison:
    """`earlier` has the job's readable runs, oldest first. A run that `is_sent` has made its JOB_DIR already."""
    return {"changes": _changes(run, earlier), "resumption": _resumption(run, earlier, is_sent)}


def conflict_with(active: Run, spec: Spec, snapshot: str | None) -> Conflict:
    opening = f"{active.job.name} is active (run {active.number}), and this job differs from it:"
    fields = difference(describe(active.intent["spec"], None), describe(spec, None))
    has_other_files = _differ(active.intent["snapshot"], snapshot, spec)
    files = OtherFiles.LINE if has_other_files else ""
    message = "\n".join(filter(None, [opening, fields, files, "Cancel it, or set if_active to queue or replace."]))
    return OtherFiles(message, active.intent["snapshot"]) if has_other_files else Conflict(message)


def _differ(before: str | None, after: str | None, spec: Spec) -> bool:
    return contents_of(before or "") not in (contents_of(after or ""), former_digest(spec))


def _changes(run: Run, earlier: list[tuple[Run, Record]]) -> Changes | None:
    if not earlier:
        return None
    last, spec = earlier[-1][0], run.intent["spec"]
    old, new = parts(last.intent["spec"], None), parts(spec, None)
    fields = {name for name, _ in old.items() ^ new.items()} | set(amendment.changes(last, spec))
    fields |= {name for name in ("hooks", "outputs", "metrics") if last.intent["spec"].get(name) != spec.get(name)}
    before, after = last.intent["snapshot"], run.intent["snapshot"]
    has_other_files = _differ(before, after, spec)
    return {
        "since": last.number,
        "fields": sorted(fields),
        "snapshot": before,
        "has_other_files": has_other_files,
        "files": _changed_files(run.job.store, before, after) if has_other_files else "",
    }


def _changed_files(store: Store, before: str | None, after: str | None) -> str:
    from .._store import manifests  # Most submits would pay for its imports in vain.

    if (before, after) not in _compared:
        old, new = manifests.members_of(store, before, after), manifests.members_of(store, after, before)
        if old is None or new is None:
            return ""
        _compared[before, after] = manifests.difference(old, new, _MOST_FILES)
    return _compared[before, after]


def _resumption(run: Run, earlier: list[tuple[Run, Record]], is_sent: bool) -> Resumption | None:
    """None if no earlier run can have left anything."""
    intent = run.intent
    if intent.get("is_scratch") or not BACKENDS[intent["backend"]].honours("resume"):
        return None
    worked = [pair for pair in earlier if may_have_worked(pair[1])]
    here = [pair for pair in worked if pair[0].intent["dir"] == intent["dir"]]
    is_unknown = all(other.intent["dir"] != intent["dir"] for other, _ in earlier)
    if is_unknown and not is_sent and run.job.removed_up_to() and os.path.isdir(intent["job_dir"]):
        return {"resumes": True}
    if not worked:
        return None
    other, record = (here or worked)[-1]
    return {
        "resumes": bool(here),
        "starts_elsewhere": starts_elsewhere(intent),
        "run_number": other.number,
        "is_last": other.intent["dir"] == earlier[-1][0].intent["dir"],
        "is_unfinished": record["state"] != "succeeded",
    }


def manifest(backend: Backend, store: Store, request: ManifestRequest) -> ManifestReply:
    from .._store import manifests

    members = manifests.members_of(store, request["snapshot"])
    return {"members": None if members is None else [(*member,) for member in members]}
