"""A benchmark: one attempt that runs the program many times, and keeps each run as a sample."""

from __future__ import annotations

from .kinds import TEXT, Field, FieldError, block, whole_number
from .matrix import Matrix, Params
from .types import Spec

# Each is a file that every reading of the record has to open.
_MOST_RUNS = 10_000
_CLASHES = {
    "parallel": "which runs one point at a time",
    "checkpoint": "whose runs are timed from start to end",
}

BENCHMARK = block(
    runs=Field(whole_number(1, _MOST_RUNS), "Timed runs of each point.", 10),
    warmup=Field(whole_number(0, _MOST_RUNS), "Runs of each point before those, whose figures are not kept.", 0),
    clean=Field(TEXT, "Bash that runs on every node before each run, untimed."),
    check=Field(TEXT, "Bash that runs on the first node after each run, untimed. If it fails, so has the run."),
)


def _matrix_of(spec: Spec) -> Matrix:
    return Matrix(spec.get("matrix") or [{}])


def points_to_time(spec: Spec) -> list[Params]:
    matrix = _matrix_of(spec)
    return [matrix.params(index) for index in range(len(matrix))]


def check_benchmark(spec: Spec) -> None:
    for key, why in _CLASHES.items():
        if key in spec:
            raise FieldError(f"does not go with benchmark, {why}.", (key,))
    count = len(_matrix_of(spec)) * spec["benchmark"]["runs"]
    if count > _MOST_RUNS:
        raise FieldError(f"may have {_MOST_RUNS:,} timed runs in all, and this has {count:,}.", ("benchmark",))
