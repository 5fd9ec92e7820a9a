"""Choosing and ordering a record's points by a metric, and adding their curves."""

from __future__ import annotations

from ...module_utils._job import ranking
from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.messages import CURVES, CurvesRequest
from ...module_utils._job.types import Record
from .host import Host
from .options import InfoOptions
from .points import chosen, has_points
from .report import Report

_MOST_CURVES = 24  # More could not be told apart in a chart.


def arranged(record: Record, options: InfoOptions, report: Report, host: Host, run_path: str) -> Record:
    """The record with the points that the options ask for, in their order."""
    places = chosen(record, options.get("point"))
    record = {**record, "points": [record["points"][place] for place in places]}
    if record["log_host"] not in (None, host.name):  # Only the leader has the numbers.
        return record
    order = options.get("sort") or record.get("best_by")
    ranks = ranking.ordered(record["points"], order) if order else list(range(len(places)))
    shown = list(range(len(places)))
    if "best" in options:
        ranks = shown = [_best(record, options["best"], report)]
    elif "sort" in options:
        ranking.check_order("sort", record, options["sort"])
        shown = ranks
    drawn = [each for each in ranks if record["points"][each].get("metrics")][:_MOST_CURVES]
    if options["timelines"] and drawn:
        reply = host.ask(CURVES, CurvesRequest(run_path=run_path, places=[places[each] for each in drawn]))
        for each, curves in zip(drawn, reply["curves"], strict=True):
            record["points"][each]["curves"] = curves
    return {**record, "points": [record["points"][each] for each in shown]}


def _best(record: Record, order: str, report: Report) -> int:
    """Its place. The user is told which it is, and which points had no chance."""
    points, metric = record["points"], ranking.metric_of(order)
    if not has_points(record):
        raise InvalidJob(f"best: {record['name']} is not a sweep.")
    ranking.check_order("best", record, order)
    rivals = [place for place in ranking.ordered(points, order) if ranking.can_win(points[place], order)]
    if not rivals:
        raise InvalidJob(
            f"best: no point has succeeded with a number for {metric}. `jobyard report {record['name']}` shows them."
        )
    best = points[rivals[0]]
    ties = sum(ranking.value_of(points[place], order) == ranking.value_of(best, order) for place in rivals)
    among = f", the first of {ties:,} with that value" if ties > 1 else ""
    report.notice(f"Chose the {ranking.described(best, order)}{among}.")
    if record.get("best_by") in (metric, f"-{metric}"):
        if record["best_by"] != order:
            report.warning(f"The job's own metrics.best is {record['best_by']}, which is the other way round.")
    elif (usual := ranking.usual_order(metric)) and usual != order:
        report.warning(f"By its name, the {ranking.end_of(usual)} {metric} is the best. For that, give --best={usual}.")
    if len(rivals) < len(points):
        active = sum(point["state"] in ("pending", "running") for point in points)
        report.warning(
            f"{len(points) - len(rivals):,} of {len(points):,} points took no part, since they have not succeeded with "
            f"a number for {metric}{f'; {active:,} of them may yet' if active else ''}."
        )
    return rivals[0]
