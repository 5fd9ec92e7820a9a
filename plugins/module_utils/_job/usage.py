"""What a program has used. A figure that was not measured is None, and so is any total that lacks it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from .types import Point, Usage

# What a request for memory should be, over the peak that was measured. Messages call it a quarter more.
HEADROOM = 1.25
_Number = TypeVar("_Number", bound=float)


def in_brief(usage: Usage | None) -> Usage:
    """The overall figures, without the nodes' and without the timeline."""
    usage = usage or {}
    return {
        "wall_s": usage.get("wall_s"),
        "cpu_s": usage.get("cpu_s"),
        "peak_memory_bytes": usage.get("peak_memory_bytes"),
        "memory_method": usage.get("memory_method"),
        "peak_gpu_memory_bytes": usage.get("peak_gpu_memory_bytes"),
    }


def with_nodes(usage: Usage | None) -> Usage:
    return {**in_brief(usage), "nodes": (usage or {}).get("nodes", [])}


def of_point(usage: Usage | None) -> Usage:
    """There can be very many points and samples, so only a gang's have their nodes."""
    return with_nodes(usage) if usage and len(usage.get("nodes", ())) > 1 else in_brief(usage)


def node_peaks(points: Sequence[Point], *others: Usage) -> list[int | None]:
    """Each node's peak in each sample of a record's points, and in any other usages."""
    usages = list(others)
    for point in points:
        usages.extend(point["samples"] or [point["usage"]])
    return [node["peak_memory_bytes"] for usage in usages for node in usage.get("nodes") or [usage]]


def side_by_side(parts: Sequence[Usage]) -> Usage:
    """Of parts that ran at the same time. Their peaks may not have, so the sum is an upper bound."""
    return _combined(parts, wall=max, memory=sum)


def one_after_another(parts: Sequence[Usage]) -> Usage:
    return _combined(parts, wall=sum, memory=max)


def _combined(
    parts: Sequence[Usage], wall: Callable[[list[float]], float], memory: Callable[[list[int]], int]
) -> Usage:
    walls = _if_all_known([part.get("wall_s") for part in parts])
    cpu_times = _if_all_known([part.get("cpu_s") for part in parts])
    peaks = _if_all_known([part.get("peak_memory_bytes") for part in parts])
    methods = {method for part in parts for method in (part.get("memory_method") or "").split("+")}
    # Not every part need have used a GPU.
    gpu_peaks = [peak for part in parts if (peak := part.get("peak_gpu_memory_bytes"))]
    return {
        "wall_s": round(wall(walls), 4) if walls else None,
        "cpu_s": round(sum(cpu_times), 4) if cpu_times else None,
        "peak_memory_bytes": memory(peaks) if peaks else None,
        "memory_method": "+".join(sorted(methods)) if peaks else None,
        "peak_gpu_memory_bytes": memory(gpu_peaks) if gpu_peaks and peaks else None,
    }


def _if_all_known(figures: list[_Number | None]) -> list[_Number]:
    known = [figure for figure in figures if figure is not None]
    return known if len(known) == len(figures) else []
