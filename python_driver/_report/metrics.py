"""What a report says of a job's metrics."""

from collections import defaultdict

from ansible_collections.jobyard.core.plugins.module_utils._job import ranking
from ansible_collections.jobyard.core.plugins.module_utils._job.metrics import STEP_NAMES
from ansible_collections.jobyard.core.plugins.module_utils._job.types import Record

from .._sweeps import label, printable
from . import words
from .types import Report

_MOST_NOTES = 5


def names_in(report: Report) -> list[str]:
    """The metric that the points are ranked by comes first, and those that count steps last."""
    names = dict.fromkeys(name for point in report["points"] for name in point.get("metrics", ()))
    first = ranking.metric_of(report["ranked_by"] or "")
    return sorted(names, key=lambda name: (name != first, name in STEP_NAMES))


def cells(report: Report, name: str) -> list[str]:
    """A column's numbers have the same decimals, enough for four digits of each and to tell them apart."""
    values = [point["metrics"].get(name) for point in report["points"]]
    texts = {value: ranking.as_text(value) for value in values if value is not None}
    if not any("e" in text for text in texts.values()):
        most = max((len(text.partition(".")[2]) for text in texts.values()), default=0)
        least = max((len(f"{value:.4g}".partition("e")[0].partition(".")[2]) for value in texts), default=0)
        for decimals in range(min(least, most), most + 1):
            fixed = {value: f"{value:.{decimals}f}" if decimals else texts[value] for value in texts}
            if len(set(fixed.values())) >= len(set(texts.values())):
                break
        texts = fixed
    return [words.MISSING if value is None else texts[value] for value in values]


def notes(record: Record, sort: str | None) -> list[str]:
    points = record["points"]
    found = []
    if "counts" in record:
        standing = ranking.standing(record, sort)
        found += [f"{printable(standing[0].upper() + standing[1:])}."] if standing else []
    by_message = defaultdict(list)
    for point in points:
        if point.get("metrics_message"):
            by_message[point["metrics_message"]].append(point)
    for message, alike in list(by_message.items())[:_MOST_NOTES]:
        more = f" and {words.counted(len(alike) - 1, 'other point')}" if alike[1:] else ""
        found.append(f"Metrics of {label(alike[0]['params']) or record['name']}{more}: {printable(message)}.")
    if len(by_message) > _MOST_NOTES:
        found.append("The CSV and the JSON have each point's metrics_message.")
    return found
