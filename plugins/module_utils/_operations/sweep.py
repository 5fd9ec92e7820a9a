"""Which points a new run of a sweep has to run."""

from __future__ import annotations

import itertools

from .._job.matrix import Matrix
from .._job.messages import SubmitRequest
from .._job.states import FINAL
from .._job.types import Point, Record, SweepPlan
from .._store.store import StoredJob
from . import migration


def plan(job: StoredJob, request: SubmitRequest, history: list[Record], base_fingerprint: str) -> SweepPlan:
    """As for any job, a success counts until the job has run with other code. `history` has the readable records."""
    matrix = Matrix(request["spec"]["matrix"])
    base_fingerprints = {base_fingerprint, *migration.base_fingerprints(job, request)}
    related = list(
        itertools.takewhile(
            lambda each: job.run(each["run_number"]).base_fingerprint in base_fingerprints, reversed(history)
        )
    )
    latest: dict[int, tuple[Point, int]] = {}
    homes: dict[int, list[str]] = {}
    for record in related:
        for position, point in enumerate(record["points"]):
            index = matrix.index_of(point["params"])
            if index is not None and point["run_number"] == record["run_number"]:
                latest.setdefault(index, (point, position))
                if point["hosts"]:
                    homes.setdefault(index, point["hosts"])
    done = {} if request["again"] else {i: each for i, each in latest.items() if each[0]["state"] == "succeeded"}
    tasks = [index for index in range(len(matrix)) if index not in done]
    active = [record["run_number"] for record in related if record["state"] not in FINAL]
    return {
        "tasks": tasks,
        "carried": [(index, point["run_number"], position) for index, (point, position) in done.items()],
        # These may yet finish a point before its turn comes here.
        "inherits_from": [] if request["again"] else active,
        # On plain hosts, a point's checkpoints may be only where it last ran.
        "homes": [(index, homes[index]) for index in tasks if index in homes and request["gang"]],
    }
