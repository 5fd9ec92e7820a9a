"""Figures as people read them. What was not measured is a dash."""

import math

from ansible_collections.jobyard.core.plugins.module_utils._job.types import MachineGroup
from ansible_collections.jobyard.core.plugins.module_utils._job.words import some

from .._sweeps import label
from .types import Report, Row

MISSING = "-"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    if seconds < 0.9995:
        return f"{seconds * 1000:.{1 if seconds < 0.1 else 0}f} ms"
    if seconds < 120:
        return f"{seconds:.2f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.2f} h"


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
