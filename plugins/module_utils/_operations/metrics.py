"""`metrics` on the target: refusing a file that points would share, reading one that is named late, and the curves."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable
from pathlib import Path

from .._backends.base import Backend
from .._job import metrics
from .._job.errors import InvalidJob, Unreachable
from .._job.messages import (
    CurvesReply,
    CurvesRequest,
    KeepMetricsRequest,
    ReadMetricsReply,
    ReadMetricsRequest,
    Reply,
    UnreadPart,
)
from .._job.states import FINAL
from .._job.types import Curves, MetricsReading, Record, Spec
from .._store import files, job_dir, outputs
from .._store import metrics as stored
from .._store.metrics_file import mask_of, read, without_numbers
from .._store.store import Run, Store, Task, run_at
from . import aliases


def check_own_files(run: Run, spec: Spec) -> None:
    """Points that share the file would get each other's numbers."""
    field = metrics.field_of(spec)
    if not field or not run.has_tasks:
        return
    if not run.matrix:
        raise InvalidJob("metrics: the tasks of a job array would all write the same file. Use matrix instead.")
    point = run.one_task(0).intent
    if job_dir.starts_elsewhere(point) and not field["file"].startswith(metrics.IN_JOB_DIR):
        own = f"{metrics.IN_JOB_DIR}{field['file']}"
        raise InvalidJob(
            f"metrics: all points start in {job_dir.starting_folder(point)}, and would write the same file. "
            f'Have each write "{own}", and give that as metrics.'
        )


def apply_field(run: Run, spec: Spec, is_check: bool) -> bool:
    """The field is not in the fingerprint, so a submit gives it to the run that it finds. Says whether it was new."""
    field = metrics.field_of(spec)
    check_own_files(run, spec)
    if not field or field == stored.field_of(run) or is_check:
        return False
    files.replace(run.path / f"{stored.FIELD}.json", field)
    return True


def _parts(run: Run) -> list[Run]:
    return list(run.all_points()) if run.has_tasks else [run]


def _origin(part: Run) -> Run:
    return part.origin() if isinstance(part, Task) else part


def unread(run: Run, record: Record, spec: Spec) -> list[UnreadPart]:
    """The run or points that have ended without their supervisor looking at the file. Numbers, once read, stay."""
    field, found = metrics.field_of(spec), []
    if not field or "metrics_message" not in record:
        return []
    for part, point in zip(_parts(run), record["points"]):
        if point["state"] in FINAL and not point["metrics"]:
            origin = _origin(part)
            if not stored.is_watched(origin, field["file"]):
                hosts = point.get("hosts", record["hosts"]) if record["log_host"] else []
                host = hosts[0] if hosts else None
                found.append(UnreadPart(path=str(origin.path), run=origin.number, params=point["params"], host=host))
    return found


def read_metrics(backend: Backend, store: Store, request: ReadMetricsRequest) -> ReadMetricsReply:
    job, file = store.job(request["target_folder"], request["name"]), request["file"]
    runs = {part["run"]: job.run(part["run"]) for part in request["parts"]}
    history = aliases.all_runs(backend, job)
    found, mask = [], mask_of(request["secrets"].values())
    for part in request["parts"]:
        try:
            run = run_at(part["path"]) if request["is_leader"] else runs[part["run"]]
            if run.task is None and run.matrix:
                run = run.one_task(run.matrix.index_of(part["params"]) or 0)
            found.append(_read_afterwards(backend, run, file, history, mask))
        except (OSError, Unreachable) as error:
            found.append((without_numbers(file, f"cannot be read ({error})"), None))
    return {"found": found}


def keep_metrics(backend: Backend, store: Store, request: KeepMetricsRequest) -> Reply:
    for path, (reading, lines) in request["found"].items():
        stored.keep_late(run_at(path), reading, lines)
    return {}


def _read_afterwards(
    backend: Backend, part: Run, file: str, history: list[Run], mask: Callable[[str], str]
) -> tuple[MetricsReading, Curves | None]:
    """The file counts if this very run has written it, as a fetch would judge that."""
    name, is_scratch = os.path.normpath(metrics.name_in_folder(file)), part.intent.get("is_scratch")
    is_in_job_dir = file.startswith(metrics.IN_JOB_DIR) and not is_scratch
    root = (Path(part.intent["job_dir"]) if is_in_job_dir else backend.gather_outputs(part)).resolve()
    patterns = [glob.escape(name)]
    found = outputs.matching(root, patterns) if is_scratch else outputs.of_run(part, root, patterns, history)
    for each in (each for each in found.files if each["name"] == name):
        if each["continued_from"]:
            return without_numbers(file, f"does not count: run {each['continued_from']} wrote it"), None
        reading, lines = read(root / name, file, mask=mask)
        if lines and not is_scratch and outputs.may_have_found(part, root, name, history):
            return stored.with_remark(reading, f"there are no curves, since {file} may hold older lines too"), None
        return reading, lines
    if name in found.left_out:
        return without_numbers(file, f"does not count: {found.left_out[name]}"), None
    if is_scratch:
        return without_numbers(file, "was named after the end, and is not among the outputs that were saved"), None
    return without_numbers(file, "is not there"), None


def curves(backend: Backend, store: Store, request: CurvesRequest) -> CurvesReply:
    run = Run(Path(request["run_path"]))
    field, parts = stored.field_of(run), _parts(run)
    origins = [_origin(parts[place]) for place in request["places"]]
    return {"curves": [stored.curves_of(part, field["file"]) if field else None for part in origins]}
