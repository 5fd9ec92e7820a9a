"""What a host says of a job when the controller asks all hosts of a target for it."""

from __future__ import annotations

from typing import Any

from .._backends.base import Backend
from .._backends.registry import BACKENDS
from .._job.states import FINAL
from .._job.typed import TypedDict
from .._job.types import Predecessor, Project
from .._store.store import Store
from .settle import current_runs, settle


class Sighting(TypedDict):
    """A job's latest run, as one host has it. What comes from the intent is empty if that cannot be read."""

    host: str
    backend: str
    number: int
    hosts: list[str]  # Its gang. Empty under a scheduler.
    ended_as: str | None  # None while this run or an earlier one is active.
    key: str | None
    target: str | None
    fall_backs: list[str]  # The job's `target`, if that is a list.
    base_fingerprint: str | None  # Without a sweep's points.
    launch: str | None
    after: dict[str, Predecessor]
    project: Project | None


class Look(TypedDict):
    last_number: int  # Also of a run that was withdrawn or removed.
    sighting: Sighting | None


def look(backend: Backend, store: Store, request: dict[str, Any]) -> Look:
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
