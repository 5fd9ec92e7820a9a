"""The numbers that have been read from a job's `metrics` file, as the store keeps them and the record shows them."""

from __future__ import annotations

import contextlib
import hashlib
import os
from typing import TYPE_CHECKING, TypeVar

from .._job import metrics, ranking
from .._job.states import FINAL
from .._job.typed import Declared
from .._job.types import Curves, MetricsField, MetricsReading, Point, Record
from . import files

if TYPE_CHECKING:
    from .store import Attempt, Run

# An attempt's parts. The first is replaced while it runs, and the second is written once, when its ranks have stopped.
LIVE, LAST, CURVES = "live-metrics", "metrics", "curves"
# A run's part: the field, as a later submit of the same job has given it.
FIELD = "metrics-field"
_Content = TypeVar("_Content", bound=Declared)


def _read(holder: Run | Attempt, part: str, kind: type[_Content]) -> _Content | None:
    """Damage here must not make a run's state unknown."""
    try:
        return holder.read(part, kind)
    except files.UnreadableRecord:
        return None


def field_of(run: Run) -> MetricsField | None:
    return _read(run.whole, FIELD, MetricsField) or metrics.field_of(run.whole.intent["spec"])


def keep(attempt: Attempt, reading: MetricsReading, curves: Curves | None) -> None:
    with contextlib.suppress(OSError):  # A full disk here is no reason to stop a job.
        if reading.get("is_live"):
            files.replace(attempt.path / f"{LIVE}.json", reading)
        else:
            attempt.publish(LAST, reading)
            (attempt.path / f"{LIVE}.json").unlink(missing_ok=True)
        if curves:
            files.replace(attempt.path / f"{CURVES}.json", curves)
        else:
            (attempt.path / f"{CURVES}.json").unlink(missing_ok=True)


def reading_of(attempts: list[Attempt]) -> MetricsReading | None:
    """That of the latest attempt to have written the file."""
    unwritten = None
    for attempt in reversed(attempts):
        live = _read(attempt, LIVE, MetricsReading)  # First, since it goes when the last has come.
        reading = _read(attempt, LAST, MetricsReading) or live
        if reading and not reading.get("is_unwritten"):
            is_outdated = unwritten and not unwritten.get("is_live")
            return with_remark(reading, f"they are from attempt {attempt.number}") if is_outdated else reading
        unwritten = unwritten or reading
    return unwritten


def with_remark(reading: MetricsReading, remark: str) -> MetricsReading:
    return {**reading, "message": "; ".join(filter(None, [reading["message"], remark]))}


def is_watched(part: Run, file: str) -> bool:
    """Whether its supervisor has been told to read this file."""
    own = metrics.field_of(part.whole.intent["spec"])
    return own is not None and own["file"] == file


def _late(kind: str, file: str) -> str:
    """The part of a run or point that holds what has been read from a file after the end."""
    return f"{kind}-of-{hashlib.sha256(os.fsencode(file)).hexdigest()[:12]}"


def keep_late(part: Run, reading: MetricsReading, curves: Curves | None) -> None:
    if curves:
        files.replace(part.path / f"{_late(CURVES, reading['file'])}.json", curves)
    files.replace(part.path / f"{_late(LAST, reading['file'])}.json", reading)


def add_to_point(point: Point, part: Run, field: MetricsField, reading: MetricsReading | None) -> None:
    """`reading` is the supervisor's, which may be of another file than the field names today."""
    file, has_ended, gang = field["file"], point["state"] in FINAL, part.whole.intent["gang"]
    if not reading or reading["file"] != file:
        reading = _read(part, _late(LAST, file), MetricsReading) if has_ended else None
    if reading and reading.get("is_live") and has_ended:
        reading = with_remark(reading, "they were read before the end, and may not be the last")
    if reading:
        point["metrics"], point["metrics_message"] = reading["values"], reading["message"]
        return
    point["metrics"], point["metrics_message"] = {}, ""
    if gang.get("node"):
        point["metrics_message"] = f"they are kept on {gang['hosts'][0]}"
    elif not is_watched(part, file):
        point["metrics_message"] = f"{file} was named after the submit; run the job file again to read it"
    elif has_ended:
        point["metrics_message"] = f"{file} was not read, since the program did not start or was lost"


def add_to_record(record: Record, field: MetricsField) -> None:
    """Its points have theirs already. A sweep's numbers are those of its best point, if the job says which that is."""
    points = record["points"]
    record["best_by"] = order = field.get("best")
    if "counts" not in record:
        record["metrics"], record["metrics_message"] = points[0]["metrics"], points[0]["metrics_message"]
        return
    best = ranking.best_of(points, order) if order else None
    record["metrics"], record["metrics_message"] = (best["metrics"], best["metrics_message"]) if best else ({}, "")


def curves_of(part: Run, file: str) -> Curves | None:
    """A further attempt continues the curves from the step at which it has resumed."""
    if not is_watched(part, file):
        return _read(part, _late(CURVES, file), Curves)
    joined: Curves | None = None
    for curves in filter(None, (_read(attempt, CURVES, Curves) for attempt in part.attempts())):
        if joined and joined["across"] == curves["across"] != "line":
            for name, corners in curves["lines"].items():
                corners[:0] = [corner for corner in joined["lines"].get(name, ()) if corner[0] < corners[0][0]]
        joined = curves
    return joined
