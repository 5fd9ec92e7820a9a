"""Where the marks go that show a metric against a parameter, and over a job's steps. Positions are percentages."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ansible_collections.jobyard.core.plugins.module_utils._job import ranking
from ansible_collections.jobyard.core.plugins.module_utils._job.metrics import STEP_NAMES

from .._sweeps import printable
from . import columns, metrics, words
from .types import Report, Row

_MOST_DOTS = 40_000  # On a page. A browser gets slow with many more.
_MOST_CHARTS = 200
_COLOURS = (1, 0, 2, 3, 4, 5, 6)  # The page's, less grey. The first is orange, as the best point's dot is.
_MOST_CATEGORIES = 6
_LABEL_ROOM = 42  # The characters that fit under a chart.
_LARGEST = 1e150  # Beyond it, the sums for an axis would overflow.


class Scale(NamedTuple):
    at: Callable[[float], float]
    ticks: list[tuple[float, str]]
    remark: str = ""


class Dot(NamedTuple):
    across: float
    up: float
    kind: str  # A class of the page's style.
    text: str


class Line(NamedTuple):
    colour: int | None
    corners: list[tuple[float, float]]
    text: str


class Plot(NamedTuple):
    title: str
    caption: str
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]
    dots: list[Dot]
    lines: list[Line]


class Scatters(NamedTuple):
    by_metric: dict[str, list[Plot]]
    remarks: list[str]


class CurveCharts(NamedTuple):
    plots: list[Plot]
    legend: list[tuple[int, str]]
    remark: str


def scale_of(values: Iterable[float], log_from: float = 20) -> Scale:
    """Between round figures. It is logarithmic if the highest value is `log_from` times the lowest, or more."""
    bounded = [_bounded(value) for value in values]
    low, high = min(bounded), max(bounded)
    if low > 1 / _LARGEST and high >= low * log_from:
        return _logarithmic(low, high)
    if high - low < max(abs(high) * 1e-9, 1 / _LARGEST):
        return Scale(lambda _: 50, [(50, f"{high:.10g}")])
    magnitude = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next((each * magnitude for each in (1, 2, 5) if each * magnitude * 5 >= high - low), 10 * magnitude)
    first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
    digits = 6 if high - low > abs(high) / 1000 else 12
    ticks = [(_share(count, first, last), f"{count * step:.{digits}g}") for count in range(first, last + 1)]
    return Scale(lambda value: _share(_bounded(value) / step, first, last), ticks)


def _logarithmic(low: float, high: float) -> Scale:
    first, last = math.log10(low / 1.2), math.log10(high * 1.2)
    powers = range(math.floor(first), math.ceil(last) + 1, math.ceil((last - first) / 5))
    factors = (1, 3) if last - first < 3 else (1,)
    marks = [factor * 10.0**power for power in powers for factor in factors]
    ticks = [(_share(math.log10(mark), first, last), f"{mark:g}") for mark in marks]
    return Scale(
        lambda value: _share(math.log10(_bounded(value)), first, last),
        [tick for tick in ticks if 0 <= tick[0] <= 100],
        ", logarithmic",
    )


def _bounded(value: float) -> float:
    return max(-_LARGEST, min(_LARGEST, value))


def _share(value: float, low: float, high: float) -> float:
    return round(100 * (value - low) / (high - low), 2)


def _as_number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def _places(texts: list[str]) -> tuple[dict[str, float], list[tuple[float, str]], str]:
    """Where each of a parameter's values lies, the ticks, and a remark. A few values are evenly spaced, as typed."""
    numbers = {text: number for text in texts if (number := _as_number(text)) is not None}
    if len(numbers) == len(texts) > _MOST_CATEGORIES:
        scale = scale_of(numbers.values(), log_from=100)
        return {text: scale.at(number) for text, number in numbers.items()}, scale.ticks, scale.remark
    texts = sorted(texts, key=numbers.__getitem__) if len(numbers) == len(texts) else texts
    places = {text: _share(index + 0.5, 0, len(texts)) for index, text in enumerate(texts)}
    named = texts[:: math.ceil(len(texts) / _MOST_CATEGORIES)]
    return places, [(places[text], _cut(printable(text), _LABEL_ROOM // len(named))) for text in named], ""


def _cut(text: str, length: int) -> str:
    """Values such as paths tend to differ at their end."""
    return text if len(text) <= length else f"{text[: length // 3]}…{text[length // 3 + 1 - length :]}"


def against_parameters(report: Report) -> Scatters | None:
    points = report["points"]
    values = {
        name: list(dict.fromkeys(point["params"][name] for point in points if name in point["params"]))
        for name in columns.parameter_names(report)
    }
    names = [name for name in metrics.names_in(report) if name not in STEP_NAMES and _measured(points, name)]
    axes = {name: _places(texts) for name, texts in values.items() if texts[1:]}
    if not names or not axes:
        return None
    drawn = names[: max(1, _MOST_CHARTS // len(axes))]
    best, stride = _best(report), math.ceil(len(points) * len(drawn) * len(axes) / _MOST_DOTS)
    sample = [*(point for point in points[::stride] if point is not best), *filter(None, [best])]
    by_metric = {}
    for metric in drawn:
        up = scale_of(value for _, value in _measured(points, metric))
        by_metric[metric + up.remark] = [
            Plot(
                "",
                name + remark,
                ticks,
                up.ticks,
                [
                    _dot(point, places[point["params"][name]], up.at(value), value, point is best, report)
                    for point, value in _measured(sample, metric)
                    if name in point["params"]
                ],
                [],
            )
            for name, (places, ticks, remark) in axes.items()
        ]
    remarks = ["A dot is a point."]
    if best and (order := report["ranked_by"]):
        remarks.append(f"The orange one has the {ranking.end_of(order)} {ranking.metric_of(order)}.")
    if any(point["state"] != "succeeded" and point["metrics"] for point in points):
        remarks.append("A hollow one has not succeeded.")
    if stride > 1:
        remarks.append(f"One point in {stride} is drawn.")
    if len(drawn) < len(names):
        remarks.append(f"The table has {words.counted(len(names) - len(drawn), 'more metric')}.")
    return Scatters(by_metric, remarks)


def _measured(points: list[Row], metric: str) -> list[tuple[Row, float]]:
    return [(point, value) for point in points if (value := point["metrics"].get(metric)) is not None]


def _best(report: Report) -> Row | None:
    order = report["ranked_by"]
    return ranking.best_of(report["points"], order) if order else None


def _dot(point: Row, across: float, up: float, value: float, is_best: bool, report: Report) -> Dot:
    kind = "best" if is_best else "" if point["state"] == "succeeded" else "hollow"
    return Dot(across, round(100 - up, 2), kind, f"{words.name_of(point, report)}: {ranking.as_text(value)}")


def curves(report: Report) -> CurveCharts | None:
    """The first points by rank have colours, and the others are grey."""
    points, order = report["points"], report["ranked_by"]
    ranked = [points[place] for place in ranking.ordered(points, order)] if order else points
    drawn = [(point, found) for point in ranked if (found := point.get("curves"))]
    if not drawn:
        return None
    colours = dict(enumerate(_COLOURS))
    charts: dict[tuple[str, str], list[Line]] = {}
    for rank, (point, found) in enumerate(drawn):
        for metric, corners in found["lines"].items():
            line = Line(colours.get(rank), corners, words.name_of(point, report))
            charts.setdefault((metric, found["across"]), []).insert(0, line)  # The first is drawn last, on top.
    first = ranking.metric_of(order or "")
    keys = sorted(charts, key=lambda key: key[0] != first)[:_MOST_CHARTS]
    legend = [(colour, words.name_of(point, report)) for colour, (point, _) in zip(_COLOURS, drawn, strict=False)]
    remarks = ["The other points are grey."] if drawn[len(legend) :] else []
    if len(drawn) < sum(bool(point["metrics"]) for point in points):
        remarks.append(f"These are {len(drawn)} of the {len(points):,} points; --sort and --point choose which.")
    return CurveCharts(
        [_curve_plot(*key, charts[key]) for key in keys], legend if points[1:] else [], " ".join(remarks)
    )


def _curve_plot(metric: str, step: str, lines: list[Line]) -> Plot:
    across = scale_of((x for line in lines for x, _ in line.corners), log_from=math.inf)
    up = scale_of((y for line in lines for _, y in line.corners))
    placed = [
        line._replace(corners=[(across.at(x), round(100 - up.at(y), 2)) for x, y in line.corners]) for line in lines
    ]
    return Plot(metric + up.remark, step, across.ticks, up.ticks, [], placed)
