"""Where the marks of a report's charts go. Positions are percentages, so that a chart fits any width."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from . import words
from .figures import Point, Report

# Of a larger sweep, a chart shows the points with the highest figures.
MOST_BARS = 30
_MOST_LINES = 300
_TIME_UNITS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600}
_SIZE_UNITS = {"MiB": 2**20, "GiB": 2**30}
Chart = dict[str, Any]


class Axis(NamedTuple):
    end: float
    ticks: list[tuple[float, str]]

    def at(self, value: float) -> float:
        return round(100 * value / self.end, 2)


def axis(highest: float, units: dict[str, Any]) -> Axis:
    """From zero to a round figure, in the largest unit of which there are a few."""
    name = [next(iter(units)), *(name for name, unit in units.items() if highest >= 2 * unit)][-1]
    reach = highest / units[name] * 1.02 or 1
    magnitude = 10 ** math.floor(math.log10(reach / 5))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude * 5 >= reach)
    count = math.ceil(reach / step)
    ticks = [
        (round(100 * index / count, 2), f"{index * step:g} {name}" if index else "0") for index in range(count + 1)
    ]
    return Axis(count * step * units[name], ticks)


def times(report: Report) -> Chart | None:
    if not report["benchmark"]:
        return _bars(report, "wall_s", _TIME_UNITS, words.duration) if report["points"][1:] else None
    return _bars(report, "median_s", _TIME_UNITS, words.duration, dots="wall_s")


def peaks(report: Report) -> Chart | None:
    return _bars(report, "peak_memory_bytes", _SIZE_UNITS, words.size) if report["points"][1:] else None


def _bars(
    report: Report, key: str, units: dict[str, Any], say: Callable[[float], str], dots: str | None = None
) -> Chart | None:
    known = [(index, point) for index, point in enumerate(report["points"]) if point[key] is not None]
    shown = sorted(known, key=lambda pair: -pair[1][key])[:MOST_BARS] if known[MOST_BARS:] else known
    if not shown:
        return None
    values = {index: [run[dots] for run in _runs(point)] if dots else [] for index, point in shown}
    scale = axis(max(max([point[key], *values[index]]) for index, point in shown), units)
    rows = [
        {
            "name": words.name_of(point, report),
            "colour": index if report["benchmark"] else 0,
            "length": scale.at(point[key]),
            "text": say(point[key]),
            "dots": [(scale.at(value), say(value)) for value in values[index]],
        }
        for index, point in shown
    ]
    return {"axis": scale, "rows": rows, "left_out": len(known) - len(shown)}


def memory_over_time(report: Report) -> Chart | None:
    each_at_most = max(1, _MOST_LINES // len(report["points"]))
    runs = [
        (index, run["timeline"])
        for index, point in enumerate(report["points"])
        for run in _runs(point)[:each_at_most]
        if run.get("timeline") and run["timeline"]["memory_bytes"]
    ]
    if not runs:
        return None
    across = axis(max(line["step_s"] * len(line["memory_bytes"]) for _, line in runs), _TIME_UNITS)
    up = axis(max(max(line["memory_bytes"]) for _, line in runs), _SIZE_UNITS)
    lines = [(index, _path(line, across, up)) for index, line in runs]
    legend = {index: words.name_of(report["points"][index], report) for index, _ in runs}
    return {"across": across, "up": up, "lines": lines, "legend": legend}


def _runs(point: Point) -> list[Point]:
    return [run for run in point["samples"] if run["state"] == "succeeded"] if "samples" in point else [point]


def _path(timeline: dict[str, Any], across: Axis, up: Axis) -> str:
    corners = enumerate([0, *timeline["memory_bytes"]])
    return " ".join(f"{across.at(step * timeline['step_s'])},{100 - up.at(value):.2f}" for step, value in corners)
