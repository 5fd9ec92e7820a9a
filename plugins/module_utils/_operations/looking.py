"""What a host says of a job when the controller asks all hosts of a target for it."""

from __future__ import annotations

from .._backends.base import Backend
from .._backends.registry import BACKENDS
from .._job.messages import JobRequest, LookReply, Sighting
from .._job.states import FINAL
from .._store.store import Store
from .settle import current_runs, settle


def look(backend: Backend, store: Store, request: JobRequest) -> LookReply:
    job = store.job(request["target_folder"], request["name"])
    last = next(job.latest_first(), None)
    last_number = max(job.removed_up_to(), last.number if last else 0)
    runs = current_runs(job)
    if not runs:
        return {"last_number": last_number, "sighting": None}
    # Settling also ends what a killed supervisor has left, which a run on other hosts would overlap.
    records = settle(backend, runs)
    run, record = runs[-1], records[-1]
    sighting = Sighting(
        host=request["host"],
        backend=request["backend"],
        number=run.number,
        hosts=[request["host"]] if BACKENDS[request["backend"]].uses_inventory_hosts else [],
        ended_as=record["state"] if all(each["state"] in FINAL for each in records) else None,
        key=record["key"],
        target=record["target"],
        fall_backs=[],
        base_fingerprint=None,
        launch=None,
        after={},
        project=None,
    )
    if record["key"]:
        spec = run.intent["spec"]
        target = spec.get("target")
        sighting["hosts"] = run.intent["gang"].get("hosts", [])
        sighting["fall_backs"] = target if isinstance(target, list) else []
        sighting["base_fingerprint"] = run.base_fingerprint
        sighting["launch"] = run.intent["launch"]
        sighting["after"] = spec.get("_after", {})
        sighting["project"] = spec.get("_project")
    return {"last_number": last_number, "sighting": sighting}
