"""Where the marks of a report's charts go. Positions are percentages, so that a chart fits any width."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ansible_collections.jobyard.core.plugins.module_utils._job.types import MemoryTimeline, Sample

from . import words
from .figures import times_of
from .types import Report, Row

# Of a larger sweep, a chart shows the points with the highest figures.
MOST_BARS = 30
_MOST_LINES = 300


class Axis(NamedTuple):
    end: float
    ticks: list[tuple[float, str]]
    unit: str

    def at(self, value: float) -> float:
        return round(100 * value / self.end, 2)


class Bar(NamedTuple):
    name: str
    colour: int
    length: float
    text: str
    dots: list[tuple[float, str]]  # One for each of a benchmark's runs.


class BarChart(NamedTuple):
    axis: Axis
    rows: list[Bar]
    left_out: int


class LineChart(NamedTuple):
    across: Axis
    up: Axis
    lines: list[tuple[int, str]]  # A point's index, and the corners of one of its runs.
    legend: dict[int, str]


def axis(highest: float, units: Mapping[str, float]) -> Axis:
    """From zero to a round figure, in the largest unit of which there are a few."""
    name = [next(iter(units)), *(name for name, unit in units.items() if highest >= 2 * unit)][-1]
    reach = highest / units[name] * 1.02 or 1
    magnitude = 10 ** math.floor(math.log10(reach / 5))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude * 5 >= reach)
    count = math.ceil(reach / step)
    ticks = [
        (round(100 * index / count, 2), f"{index * step:g} {name}" if index else "0") for index in range(count + 1)
    ]
    return Axis(count * step * units[name], ticks, name)


def times(report: Report) -> BarChart | None:
    if not report["benchmark"]:
        return _bars(report, "wall_s", words.TIME_UNITS) if report["points"][1:] else None
    return _bars(report, "median_s", words.TIME_UNITS)


def peaks(report: Report) -> BarChart | None:
    return _bars(report, "peak_memory_bytes", words.SIZE_UNITS) if report["points"][1:] else None


def _bars(
    report: Report,
    key: Literal["wall_s", "median_s", "peak_memory_bytes"],
    units: Mapping[str, float],
) -> BarChart | None:
    points = report["points"]
    figures = {index: figure for index, point in enumerate(points) if (figure := point[key]) is not None}
    if not figures:
        return None
    shown = sorted(figures, key=lambda index: -figures[index])[:MOST_BARS] if len(figures) > MOST_BARS else [*figures]
    dots = {index: times_of(points[index]) if key == "median_s" else [] for index in shown}
    scale = axis(max(max([figures[index], *dots[index]]) for index in shown), units)
    texts = dict(zip(shown, words.in_unit([figures[index] for index in shown], scale.unit), strict=True))
    rows = [
        Bar(
            name=words.name_of(points[index], report),
            colour=index if report["benchmark"] else 0,
            length=scale.at(figures[index]),
            text=texts[index],
            dots=[(scale.at(value), words.in_unit([value], scale.unit)[0]) for value in dots[index]],
        )
        for index in shown
    ]
    return BarChart(scale, rows, left_out=len(figures) - len(shown))


def memory_over_time(report: Report) -> LineChart | None:
    each_at_most = max(1, _MOST_LINES // len(report["points"]))
    runs = [
        (index, timeline)
        for index, point in enumerate(report["points"])
        for run in _runs(point)[:each_at_most]
        if (timeline := run.get("timeline")) and timeline["memory_bytes"]
    ]
    if not runs:
        return None
    across = axis(max(line["step_s"] * len(line["memory_bytes"]) for _, line in runs), words.TIME_UNITS)
    up = axis(max(max(line["memory_bytes"]) for _, line in runs), words.SIZE_UNITS)
    lines = [(index, _path(line, across, up)) for index, line in runs]
    legend = {index: words.name_of(report["points"][index], report) for index, _ in runs}
    return LineChart(across, up, lines, legend)


def _runs(point: Row) -> Sequence[Sample | Row]:
    return [run for run in point["samples"] if run["state"] == "succeeded"] if "samples" in point else [point]


def _path(timeline: MemoryTimeline, across: Axis, up: Axis) -> str:
    corners = enumerate([0, *timeline["memory_bytes"]])
    return " ".join(f"{across.at(step * timeline['step_s'])},{100 - up.at(value):.2f}" for step, value in corners)
