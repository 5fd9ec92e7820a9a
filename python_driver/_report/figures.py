"""Working out a report from a record. Every format is made from the result."""

from typing import cast

from ansible_collections.jobyard.core.plugins.module_utils._job import usage
from ansible_collections.jobyard.core.plugins.module_utils._job.types import Point, Record

from .._sweeps import printable
from . import metrics, statistics, words
from .types import Report, Row

FASTEST, SLOWER, UNCLEAR, TOO_FEW = "fastest", "slower", "no clear difference", "too few runs to tell"
_LARGE_RATIO = 1.5
_FAR_ABOVE = 3
_LEAST_WASTE = 256 << 20


def report_of(record: Record, sort: str | None = None) -> Report:
    report = Report(
        name=record["name"],
        target=record["target"],
        backend=record["backend"],
        run_number=record["run_number"],
        state=record["state"],
        reason=record["reason"],
        started_at=record["started_at"],
        machines=record["machines"],
        benchmark=record.get("benchmark"),
        command=record.get("command"),
        env=record.get("env"),
        ranked_by=sort or record.get("best_by"),
        points=[_row(point, record) for point in record["points"]],
        notes=[],
    )
    if report["benchmark"]:
        _compare(report["points"])
        report["notes"] += [*_comparisons(report), *_doubts(report)]
    report["notes"] += [*metrics.notes(record, sort), *_waste(record)]
    return report


def times_of(point: Point | Row) -> list[float]:
    times = [sample["wall_s"] for sample in point["samples"] if sample["state"] == "succeeded"]
    return [time for time in times if time is not None]


def _row(point: Point, record: Record) -> Row:
    row: dict[str, object] = {
        "params": point["params"],
        "state": point["state"],
        "reason": point["reason"],
        "exit_code": point["exit_code"],
        "message": point.get("message", record["message"]),
        "hosts": point.get("hosts", record["hosts"]),
        **{key: value for key, value in point["usage"].items() if key != "nodes"},
        **{key: value for key, value in point.items() if key in ("metrics", "metrics_message", "curves")},
    }
    if record.get("benchmark"):
        times = times_of(point)
        row |= {"runs": len(times), "failed_runs": len(point["samples"]) - len(times), **statistics.summary(times)}
        row |= dict.fromkeys(("relative", "relative_low", "relative_high", "verdict"))
        row["samples"] = point["samples"]
    return cast(Row, row)


def _has_failed(point: Row) -> bool:
    return bool(point["state"] == "failed" or point["failed_runs"])


def _mean(point: Row) -> float:
    return point["mean_s"] or 0.0


def _compare(points: list[Row]) -> None:
    """A point that has failed is not ranked: the runs that it got through may have done less."""
    timed = [point for point in points if point["runs"] and not _has_failed(point)]
    if not timed[1:]:
        return
    fastest = min(timed, key=_mean)
    others = [point for point in timed if point is not fastest]
    for point in others:
        value, low, high = statistics.ratio(times_of(point), times_of(fastest))
        verdict = TOO_FEW if low is None else SLOWER if low > 1 else UNCLEAR
        point.update({"relative": value, "relative_low": low, "relative_high": high, "verdict": verdict})
    doubts = [point["verdict"] for point in others if point["verdict"] != SLOWER]
    fastest.update({"relative": 1.0, "verdict": doubts[0] if doubts else FASTEST})


def _comparisons(report: Report) -> list[str]:
    compared = sorted((point for point in report["points"] if point["verdict"]), key=_mean)
    notes = []
    for point in compared[1:]:
        first, other = words.name_of(compared[0], report), words.name_of(point, report)
        if point["verdict"] == SLOWER:
            interval = f"{statistics.CONFIDENCE} interval: {point['relative_low']:.2f} to {point['relative_high']:.2f}"
            notes.append(f"{first} is {point['relative']:.2f} times as fast as {other} ({interval}).")
        elif point["verdict"] == UNCLEAR:
            note = f"There is no clear difference between {first} and {other}."
            if (point["relative_high"] or 0) > _LARGE_RATIO:
                note += " These runs could hide a large one; take more."
            notes.append(note)
        else:
            notes.append(f"It takes two runs each to tell {first} from {other}.")
    return notes


def _doubts(report: Report) -> list[str]:
    notes = []
    for point in report["points"]:
        name, odd = words.name_of(point, report), statistics.outliers(times_of(point))
        if _has_failed(point):
            left_out = f"{words.counted(point['failed_runs'], 'failed run')} left out of the statistics; "
            notes.append(f"{name}: {left_out if point['failed_runs'] else ''}{printable(point['message'])}.")
        if odd:
            is_cold = times_of(point)[0] == max(odd) > (point["median_s"] or 0)
            mend = "Raise benchmark.warmup." if is_cold else "Was the machine busy?"
            notes.append(f"{name}: {words.counted(len(odd), 'run')} far from the median. {mend}")
    return notes


def _waste(record: Record) -> list[str]:
    """A run that has not succeeded may have stopped short of its peak."""
    request = record["requested_memory_bytes"]
    peaks = usage.node_peaks(record["points"])
    if not request or record["memory_reason"] or record["state"] != "succeeded" or None in peaks:
        return []
    peak = max(filter(None, peaks), default=0)
    if request < max(_FAR_ABOVE * peak, peak + _LEAST_WASTE):
        return []
    return [
        f"resources.memory requests {words.size(request)}, far above the {words.size(peak)} that a node used at most. "
        f"{words.as_request(peak * usage.HEADROOM)} would leave a quarter to spare."
    ]
