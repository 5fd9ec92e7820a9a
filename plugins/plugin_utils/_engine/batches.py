"""Submitting a batch of the executor's calls as one sweep, less those that an earlier script has already made."""

from __future__ import annotations

import hashlib
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import TypedDict

from ...module_utils._backends.registry import BACKENDS
from ...module_utils._job.calls import KEY_VARIABLE
from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.fingerprint import base_fingerprint_of
from ...module_utils._job.matrix import Matrix
from ...module_utils._job.messages import FIND_CALLS, FindCallsRequest, FoundCall
from ...module_utils._job.states import FINAL
from ...module_utils._job.typed import without
from ...module_utils._job.types import Record, Spec
from .._jobfile.loading import LoadedJob
from . import launch
from .play import Call, Result
from .report import PlacedCalls
from .snapshots import Snapshots
from .threads import on_each


class BatchOptions(TypedDict):
    attachment: str  # The file of the calls.
    python: str  # The script's own.
    is_named: bool


def submit_batch(call: Call, job: LoadedJob, options: BatchOptions) -> Result:
    """The job's matrix has the calls' keys. For a named executor, its name is only the beginning of the jobs' names."""
    spec = job["spec"]
    _check_backends(call, spec)
    matrix = Matrix(spec["matrix"])
    keys = [matrix.params(index)[KEY_VARIABLE] for index in range(len(matrix))]
    with tempfile.TemporaryDirectory(prefix="jobyard-", dir=call.play.scratch) as scratch:
        snapshots = Snapshots(call, Path(scratch))
        snapshot = snapshots.take(job, call.play.host(call.hosts[0]))
        identity = base_fingerprint_of(spec, snapshot and snapshot["digest"])
        if "hooks" in spec:  # `package` has just run.
            spec["hooks"] = without(spec["hooks"], ["package"])
        spec["_attachment"] = {"python": options["python"], "identity": identity}
        by_name, active = {spec["name"]: keys}, set[str]()
        if options["is_named"]:
            by_name, active = _take_up_earlier(call, f"{spec['name']}-{identity[:8]}-", identity, keys)
        for name, own in by_name.items():  # One by one, so that those that have gone out are known if one is refused.
            sweep: Spec = {**spec, "name": name, "matrix": {KEY_VARIABLE: own}}
            if name in active:
                sweep["if_active"] = "queue"
            loaded: LoadedJob = {**job, "attachment": options["attachment"], "spec": sweep}
            result = launch.run(call, [loaded], again=name in active, wait=False, snapshots=snapshots)
            (record,) = result.records
            indices = {point["params"][KEY_VARIABLE]: index for index, point in enumerate(record["points"])}
            call.report.placed(PlacedCalls(host=result.leaders[record["name"]], record=record, indices=indices))
    return Result([])


def _check_backends(call: Call, spec: Spec) -> None:
    for host in call.hosts:
        backend = BACKENDS[call.play.host(host).site["backend"]]
        if not backend.has_supervisor:
            raise InvalidJob(
                f"Python functions do not run with jobyard_backend: {backend.name}. Choose another target."
            )
        if "chdir" in spec and not backend.nodes_see_store:
            raise InvalidJob(f"chdir: with jobyard_backend: {backend.name}, results would be lost. Use `cd` in setup.")


def _take_up_earlier(call: Call, prefix: str, identity: str, keys: list[str]) -> tuple[dict[str, list[str]], set[str]]:
    """Report the calls that run or have succeeded. Returns the others by job, and which of those jobs are active."""
    request = FindCallsRequest(prefix=prefix, identity=identity, keys=keys)
    replies = on_each(call.hosts, lambda host: call.play.host(host).ask(FIND_CALLS, request))
    records: dict[tuple[str, str, int], Record] = {}
    best: dict[str, tuple[str, FoundCall]] = {}
    for host, answer in replies.items():
        reply = answer.result()
        records.update({(host, record["name"], record["run_number"]): record for record in reply["records"]})
        for found in reply["calls"]:
            if found["key"] not in best or _worth(found) > _worth(best[found["key"]][1]):
                best[found["key"]] = host, found
    usable: dict[tuple[str, str, int], dict[str, int]] = defaultdict(dict)
    by_name: dict[str, list[str]] = defaultdict(list)
    active = {name for reply in replies.values() for name in reply.result()["active"]}
    new = [key for key in keys if key not in best]
    for key, (host, found) in best.items():
        place = host, found["name"], found["run"]
        if _worth(found):
            usable[place][key] = found["index"]
        elif found["name"] in active and not BACKENDS[call.play.host(host).site["backend"]].nodes_see_store:
            new.append(key)  # There, one sweep cannot queue behind another.
        else:  # Its old job has its JOB_DIR, and so its checkpoints.
            by_name[found["name"]].append(key)
    for place, indices in usable.items():
        call.report.placed(PlacedCalls(host=place[0], record=records[place], indices=indices))
    if new:  # By this name, two scripts that race with the same calls meet in one job.
        by_name[prefix + hashlib.sha256(" ".join(sorted(new)).encode()).hexdigest()[:8]] += new
    return by_name, active


def _worth(found: FoundCall) -> int:
    if found["state"] == "succeeded":
        return 2
    return 0 if found["state"] in FINAL else 1
