"""Variables and arguments with which a program would not start as it was meant to."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import yaml

from ...module_utils._job.kinds import FieldError
from ...module_utils._job.types import MatrixField, Spec

# Linux allows 2 MiB by default, which the login environment and the secrets have to share with these.
_MOST_BYTES = 1 << 20
_MOST_MATRIX_BYTES = 64 << 20  # A record lists every point with its parameters.
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CLASSPATH")
_ALTERED_NUMBER = re.compile(r"[-+]?(0[0-7]+|0x[0-9a-fA-F]+|0b[01]+|[0-9]+([:_][0-9]+)+|[0-9]+\.[0-9]+0)(?![\w.:])")
_EXPANDED_BY_THE_LOADER = {"ORIGIN", "LIB", "PLATFORM"}


def unexpanded(variables: Any, field: str, script: str) -> Iterator[FieldError]:
    """Values that build on the variable itself, or on others in a search path, which only a shell would do."""
    for name, value in variables.items() if isinstance(variables, Mapping) else ():
        texts = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]
        used = {word for text in texts for word in re.findall(r"\$\{?([A-Za-z_]\w*)", text)}
        if name in used or (name in _SEARCH_PATHS and used - _EXPANDED_BY_THE_LOADER):
            yield FieldError(
                f'values are never expanded, so the "$" would arrive as typed. Write export {name}="..." in {script}.',
                (field, name),
            )


def unexpanded_in(job: Any) -> Iterator[FieldError]:
    """The job has not been checked yet, so any part of it may have the wrong shape."""
    if isinstance(job, Mapping):
        yield from unexpanded(job.get("env"), "env", "setup")
        matrix = job.get("matrix")
        for variables in matrix if isinstance(matrix, list) else [matrix]:
            yield from unexpanded(variables, "matrix", "run, from a parameter of another name")


def misread(
    value: Any, path: tuple[str | int, ...], origin_of: Callable[[Any], Any], lines_of: Callable[[str], list[str]]
) -> Iterator[FieldError]:
    """The numbers within a value that Ansible has not read as they were typed, such as 010, 12:30 and 1.10."""
    if isinstance(value, Mapping | list):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from misread(each, (*path, key), origin_of, lines_of)
    elif isinstance(value, int | float) and (origin := origin_of(value)) and origin.path and origin.col_num:
        line = "".join(lines_of(origin.path)[origin.line_num - 1 : origin.line_num])
        typed = _ALTERED_NUMBER.match(line, origin.col_num - 1)
        if typed and yaml.safe_load(typed[0]) == value:
            where = f"{origin.path}:{origin.line_num}"
            yield FieldError(f"Ansible reads the value at {where} as another number. Put it in quotes.", path)


def check_size(spec: Spec) -> None:
    run = spec.get("run")
    arguments = run if isinstance(run, list) else []
    largest_point, all_points = _sizes_of_points(spec.get("matrix", []))
    if all_points > _MOST_MATRIX_BYTES:
        raise FieldError("the parameters of all points may hold 64 MiB. Put what they share into env.", ("matrix",))
    sizes = {
        "env": sum(_size(*variable) for variable in spec.get("env", {}).items()),
        "matrix": largest_point,
        "run": sum(len(argument.encode(errors="replace")) for argument in arguments),
    }
    if sum(sizes.values()) > _MOST_BYTES:
        raise FieldError(
            "a job's variables and arguments may hold 1 MiB in all. Ship the data as a file in workdir.",
            (max(sizes, key=sizes.__getitem__),),
        )


def _sizes_of_points(matrix: MatrixField) -> tuple[int, int]:
    """The size of the largest point and of all, found without expanding a grid."""
    if isinstance(matrix, list):
        points = [sum(_size(*parameter) for parameter in point.items()) for point in matrix]
        return max(points, default=0), sum(points)
    axes = [[_size(name, value) for value in values] for name, values in matrix.items()]
    count = math.prod(map(len, axes))
    return sum(map(max, axes)), sum(sum(axis) * count // len(axis) for axis in axes)


def _size(name: str, value: str) -> int:
    return len(name) + len(value.encode(errors="replace"))
