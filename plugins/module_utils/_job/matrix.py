"""A sweep's points. A point is known by its parameters, and within one run by its index."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from .kinds import TEXT, FieldError, Kind, list_of, mapping_of
from .types import MatrixField, Spec
from .types import Params as Params

MOST_POINTS = 100_000
_LONGEST_FOLDER = 120


class Matrix:
    """Nothing is expanded: a mapping of lists counts as a number does, its last name fastest."""

    def __init__(self, typed: MatrixField) -> None:
        self._typed = typed

    def __len__(self) -> int:
        return len(self._typed) if isinstance(self._typed, list) else math.prod(map(len, self._typed.values()))

    def names(self) -> set[str]:
        return {name for point in self._typed for name in point} if isinstance(self._typed, list) else set(self._typed)

    def params(self, index: int) -> Params:
        if isinstance(self._typed, list):
            return self._typed[index]
        chosen = []
        for name, values in reversed(list(self._typed.items())):
            index, digit = divmod(index, len(values))
            chosen.append((name, values[digit]))
        return dict(reversed(chosen))

    def index_of(self, params: Params) -> int | None:
        return self._indices.get(frozenset(params.items()))

    @cached_property
    def _indices(self) -> dict[frozenset[tuple[str, str]], int]:
        return {frozenset(self.params(index).items()): index for index in range(len(self))}

    def in_any_order(self) -> list[str] | dict[str, list[str]]:
        if isinstance(self._typed, list):
            return sorted(map(_canonical, self._typed))
        return {name: sorted(values) for name, values in self._typed.items()}


def is_sweep(spec: Spec) -> bool:
    """The points of a benchmark are not parts of their own: they take turns within one attempt."""
    return "matrix" in spec and "benchmark" not in spec


def _canonical(params: Params) -> str:
    return json.dumps(params, sort_keys=True)


def key_of(params: Params) -> str:
    return hashlib.sha256(_canonical(params).encode()).hexdigest()[:16]


def label_of(params: Params) -> str:
    return ",".join(f"{name}={value}" for name, value in params.items())


def folder_names(points: list[Params]) -> list[str]:
    """The labels. One that is no fit name, or that a file system would take for another, ends in its point's key."""
    labels = list(map(label_of, points))
    uses = Counter(label.lower() for label in labels)
    names = []
    for params, label in zip(points, labels):
        fit = re.sub(r"[^A-Za-z0-9_.,=+@-]", "_", label)[:_LONGEST_FOLDER]
        names.append(label if fit == label and uses[label.lower()] == 1 else f"{fit}~{key_of(params)[:12]}")
    return names


def kind_of_matrix(variable: Kind) -> Kind:
    as_grid, as_points = mapping_of(variable, list_of(TEXT)), list_of(mapping_of(variable, TEXT))

    def check(value: Any) -> Any:
        is_grid = isinstance(value, Mapping)
        if not value or not (is_grid or isinstance(value, (list, tuple))):
            raise ValueError("expected lists of values, such as {LR: [0.1, 0.01]}, or a list of mappings.")
        if is_grid:
            _check_size(math.prod(len(each) for each in value.values() if isinstance(each, (list, tuple))))
            grid = as_grid.check(value)
            for name, values in grid.items():
                _check_members(values, "value", (name,))
            return grid
        _check_size(len(value))
        points = as_points.check(value)
        if {} in points:
            raise FieldError("is empty. Give the point a parameter.", (points.index({}),))
        _check_members(list(map(_canonical, points)), "point", ())
        return points

    return Kind(check, "raw", schema={**as_grid.schema, **as_points.schema, "type": ("object", "array")})


def _check_size(count: int) -> None:
    if count > MOST_POINTS:
        size = f"{count:,}" if count < 10**18 else "far more"
        raise ValueError(f"a sweep may have {MOST_POINTS:,} points, and this has {size}. Split it into several jobs.")


def _check_members(members: list[str], noun: str, path: tuple[str, ...]) -> None:
    if not members:
        raise FieldError("has no values, so the sweep has no points.", path)
    seen = set()
    for index, member in enumerate(members):
        if member in seen:
            raise FieldError(f"the {noun} {member} is there twice. Points are known by their values.", (*path, index))
        seen.add(member)
