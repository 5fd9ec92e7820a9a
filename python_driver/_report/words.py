"""Figures as people read them. What was not measured is a dash."""

import math

from ansible_collections.jobyard.core.plugins.module_utils._job.types import MachineGroup
from ansible_collections.jobyard.core.plugins.module_utils._job.words import some

from .._sweeps import label
from .types import Report, Row

MISSING = "-"
TIME_UNITS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600}
SIZE_UNITS = {"MiB": 2**20, "GiB": 2**30}
_DECIMALS = {"ms": 0, "s": 2, "min": 1, "h": 2, "MiB": 0, "GiB": 1}
_MOST_DECIMALS = 4


def in_unit(values: list[float], unit: str) -> list[str]:
    """All have the same decimals, and enough of them that the smallest does not read as 0."""
    scaled = [value / (TIME_UNITS | SIZE_UNITS)[unit] for value in values]
    decimals = 1 if unit == "ms" and max(scaled) < 100 else _DECIMALS[unit]
    smallest = min(filter(None, scaled), default=1)
    while decimals < _MOST_DECIMALS and not round(smallest, decimals):
        decimals += 1
    return [f"{value:.{decimals}f} {unit}" for value in scaled]


def durations(*seconds: float | None) -> list[str]:
    """Those that were measured, all in the unit that suits the longest."""
    known = [each for each in seconds if each is not None]
    if not known:
        return []
    longest = max(known)
    return in_unit(known, "ms" if longest < 0.9995 else "s" if longest < 120 else "min" if longest < 7200 else "h")


def duration(seconds: float | None) -> str:
    return MISSING if seconds is None else durations(seconds)[0]


def date(moment: str) -> str:
    """From a record's form, 2026-01-31T09:30:00Z."""
    return moment.replace("T", " at ").replace("Z", " UTC")


def size(count: float | None) -> str:
    if count is None:
        return MISSING
    return f"{count / 2**20:.0f} MiB" if count < 2**30 else f"{count / 2**30:.1f} GiB"


def as_request(count: float) -> str:
    """A value for resources.memory that is no smaller."""
    return f"{math.ceil(count / 2**26) * 64}M" if count < 2**32 else f"{math.ceil(count / 2**30)}G"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def name_of(point: Row, report: Report) -> str:
    return label(point["params"]) or report["name"]


def machine(kind: MachineGroup) -> str:
    capacity = f"{counted(kind['cpus'], 'CPU')}, {size(kind['memory_bytes'])}"
    return f"{some(kind['hosts'])}: {kind['cpu']}, {capacity}, {kind['system']}"
