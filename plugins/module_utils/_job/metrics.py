"""The field `metrics`: the file in which a job writes its numbers, and which of them makes a point the best."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .kinds import TEXT, Field, FieldError, Kind, block, matching, text
from .types import MetricsField, Spec

# Before a file's name, for a job that starts in another folder.
IN_JOB_DIR = "$JOB_DIR/"
# These say how far a job has come, not how well it does. The finest comes first.
STEP_NAMES = ("global_step", "step", "iteration", "iter", "epoch")


def name_in_folder(file: str) -> str:
    return file[len(IN_JOB_DIR) :] if file.startswith(IN_JOB_DIR) else file


def _file(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        raise ValueError("takes the name of one file that the job writes, such as metrics.json, not a list.")
    file = text(value)
    name = name_in_folder(file)
    if name.startswith(("/", "~")) or ".." in name.split("/") or name.split("/")[-1] in ("", "."):
        raise ValueError(f'"{file}" is not a file inside the starting folder. Give a relative path without "..".')
    if set(name) & set("*?$"):
        raise ValueError(f'"{file}" has a wildcard or a variable. Name one file; each point of a sweep has its own.')
    return file


ORDER = matching(r"-?[^-].*", "a metric: write loss for the lowest first, or -accuracy for the highest")
_KEYS = {
    "file": Field(Kind(_file, "str"), "The file in which the job writes its numbers.", required=True),
    "best": Field(ORDER, "The metric whose lowest value is best, or with a minus sign whose highest is."),
}
METRICS = Kind(
    lambda value: block(**_KEYS).check(value) if isinstance(value, Mapping) else _file(value),
    "raw",
    schema={
        "type": ("string", "object"),
        "properties": {key: {**TEXT.schema, "description": each.doc} for key, each in _KEYS.items()},
        "required": ("file",),
        "additionalProperties": False,
    },
)


def field_of(spec: Spec) -> MetricsField | None:
    given = spec.get("metrics")
    return {"file": given} if isinstance(given, str) else given


def check_metrics(spec: Spec) -> None:
    if "metrics" in spec and "benchmark" in spec:
        raise FieldError("does not go with benchmark, whose runs would all write the same file.", ("metrics",))
