"""Choosing a sweep's points by their parameters."""

from __future__ import annotations

import re

from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.kinds import suggestion
from ...module_utils._job.matrix import label_of
from ...module_utils._job.types import Record


def has_points(record: Record) -> bool:
    return "counts" in record


def chosen(record: Record, wanted: str | dict[str, str] | None) -> list[int]:
    """The places in `points` of those that have all the wanted values."""
    points = [point["params"] for point in record["points"]]
    if wanted is None:
        return list(range(len(points)))
    if not has_points(record):
        raise InvalidJob(f"point: {record['name']} is not a sweep.")
    names = list(dict.fromkeys(name for params in points for name in params))
    pairs = wanted if isinstance(wanted, dict) else _parsed(wanted, names)
    for name, value in pairs.items():
        if name not in names:
            raise InvalidJob(f'point: the sweep has no parameter "{name}". {suggestion(name, names, "parameters")}')
        values = dict.fromkeys(params[name] for params in points if name in params)
        if value not in values:
            raise InvalidJob(f'point: {name} is never "{value}". {suggestion(value, values, "values")}')
    found = [place for place, params in enumerate(points) if pairs.items() <= params.items()]
    if not found:
        raise InvalidJob(f"point: none has {label_of(pairs)}.")
    return found


def _parsed(text: str, names: list[str]) -> dict[str, str]:
    # A value may hold commas, so only one that comes before a parameter's name divides.
    parts = re.split(rf", ?(?=(?:{'|'.join(names)})=)", text)
    if not all("=" in part for part in parts):
        raise InvalidJob(f'point: write its parameters, as in {names[0]}=VALUE, not "{text}".')
    return dict(part.split("=", 1) for part in parts)
