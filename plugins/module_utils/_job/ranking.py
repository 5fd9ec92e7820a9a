"""Ordering points by a metric. An order such as `loss` puts the lowest first, and `-accuracy` the highest."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypeVar

from .errors import InvalidJob
from .kinds import suggestion
from .matrix import label_of
from .metrics import STEP_NAMES
from .states import FINAL
from .typed import NotRequired, TypedDict, known
from .types import Metrics, Params, Record, State

_LOWER = {"loss", "error", "err", "mse", "rmse", "mae", "nll", "perplexity", "ppl", "wer"}
_HIGHER = {"accuracy", "acc", "auc", "f1", "precision", "recall", "reward", "bleu", "r2", "iou"}
_HELD_OUT = {"val", "valid", "validation", "eval", "dev"}


class Ranked(TypedDict):
    """A record's point, or a report's row."""

    params: Params
    state: State
    metrics: NotRequired[Metrics]


_Ranked = TypeVar("_Ranked", bound=Ranked)


def metric_of(order: str) -> str:
    return order[1:] if order.startswith("-") else order


def end_of(order: str) -> str:
    return "highest" if order.startswith("-") else "lowest"


def value_of(point: Ranked, order: str) -> float | None:
    return point.get("metrics", {}).get(metric_of(order))


def names_in(points: Sequence[Ranked]) -> list[str]:
    return list(dict.fromkeys(name for point in points for name in point.get("metrics", ())))


def as_text(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.6g}"


def ordered(points: Sequence[Ranked], order: str) -> list[int]:
    """The points' places. Those that have not succeeded come later, since their numbers are from part of the work."""
    sign = -1 if order.startswith("-") else 1

    def rank(place: int) -> tuple[bool, bool, float]:
        value = value_of(points[place], order)
        return value is None, points[place]["state"] != "succeeded", sign * (value or 0)

    return sorted(range(len(points)), key=rank)


def can_win(point: Ranked, order: str) -> bool:
    return point["state"] == "succeeded" and value_of(point, order) is not None


def best_of(points: Sequence[_Ranked], order: str) -> _Ranked | None:
    first = [points[place] for place in ordered(points, order)[:1]]
    return first[0] if first and can_win(first[0], order) else None


def check_order(option: str, record: Record, order: str) -> None:
    """Raise unless some point has the metric."""
    names, metric = names_in(record["points"]), metric_of(order)
    if metric in names:
        return
    if names:
        raise InvalidJob(f'{option}: no point has the metric "{metric}". {suggestion(metric, names, "metrics")}')
    if "metrics_message" not in record:
        raise InvalidJob(
            f"{option}: {record['name']} has no metrics. Name the file that it writes, as in `metrics: metrics.json`, "
            "and run the job file again. What has succeeded is then read, and does not run a second time."
        )
    why = next(filter(None, (point["metrics_message"] for point in record["points"])), "none have been read yet")
    raise InvalidJob(f"{option}: {record['name']} has no metrics: {why}.")


def described(point: Ranked, order: str, word: str | None = None) -> str:
    value = known(value_of(point, order))
    return f"{word or end_of(order)} {metric_of(order)} {as_text(value)} at {label_of(point['params'])}"


def standing(record: Record, order: str | None = None) -> str:
    """A sweep's best point in words. Unless the job says what is best, they only state a metric's lowest or highest."""
    declared, points = record.get("best_by"), record["points"]
    if "counts" not in record or "metrics_message" not in record:
        return ""
    succeeded = [point for point in points if point["state"] == "succeeded"]
    names = names_in(succeeded)
    if declared and not order and names and metric_of(declared) not in names:
        return f'metrics.best names "{metric_of(declared)}", which no point has'
    order = order or declared
    orders = [order] if order else _likely_orders(names)
    word = "best" if declared and order == declared else None
    words = "; ".join(described(point, each, word) for each in orders if (point := best_of(succeeded, each)))
    if words and len(points) < sum(record["counts"].values()):
        return f"of the chosen points, {words}"
    return f"so far, {words}" if words and record["state"] not in FINAL else words


def usual_order(metric: str) -> str | None:
    """The one that the metric's name suggests."""
    words = _words_of(metric)
    if bool(words & _LOWER) == bool(words & _HIGHER):
        return None
    return metric if words & _LOWER else f"-{metric}"


def _words_of(metric: str) -> set[str]:
    return set(re.split(r"[^a-z0-9]+", metric.lower()))


def _likely_orders(names: list[str]) -> list[str]:
    """The end that a metric's name suggests, else both ends of the first metric."""
    metrics = [name for name in names if name not in STEP_NAMES]
    for name in sorted(metrics, key=lambda name: not _words_of(name) & _HELD_OUT):
        if order := usual_order(name):
            return [order]
    return [order for name in metrics[:1] for order in (name, f"-{name}")]
