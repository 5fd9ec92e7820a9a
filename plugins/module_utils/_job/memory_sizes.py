"""The sizes that `memory: auto` chooses from: SystemML's hybrid grid of heaps, each in its container."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

MIB = 1 << 20
_LEAST_HEAP = 512 * MIB
_MOST_OVERHEAD_MIB = 2048
_LATTICE_POINTS = 20
_OPERATORS_SHARE = 0.7


class Limits(NamedTuple):
    """What a target grants on a node, in MiB."""

    most: int
    unit: int = 1  # The least, and what every request is rounded up to a multiple of.


class Need(NamedTuple):
    heaps: list[int]  # In bytes. The largest has to fit.
    why: str


def container_of(heap: int) -> int:
    """In MiB. The JVM needs half as much again as its heap, but never more than 2 GiB."""
    return heap + min(heap // 2, _MOST_OVERHEAD_MIB)


def heap_within(container: int) -> int:
    return max(container * 2 // 3, container - _MOST_OVERHEAD_MIB)


def heap_for_operator(estimate: int) -> int:
    """In bytes, as the grids are."""
    return int((estimate + MIB) / _OPERATORS_SHARE)


def heap_bounds(least_container: int, most_container: int) -> tuple[int, int]:
    most = most_container * 2 // 3
    return min(max(least_container * 2 // 3, _LEAST_HEAP), most), most


def doubling(least: int, most: int) -> list[int]:
    return [*(least << step for step in range(64) if least << step < most), most]


def lattice(least: int, most: int, points: int = _LATTICE_POINTS) -> list[int]:
    return [least + (most - least) // (points - 1) * step for step in range(points)]


def around(least: int, most: int, needs: Iterable[int]) -> list[int]:
    """The lattice's points on both sides of each need."""
    points = lattice(least, most)
    found = set()
    for need in needs:
        below, above = [each for each in points if each <= need], [each for each in [*points, most] if each > need]
        found.update([*below[-1:], above[0]] if above else [most])
    return sorted(found)


def hybrid(least: int, most: int, needs: Iterable[int]) -> list[int]:
    """Of two points that lie within a mebibyte, the larger stays."""
    points = sorted({*doubling(least, most), *around(least, most, needs)})
    return [point for point, following in zip(points, [*points[1:], most + 2 * MIB]) if following - point > MIB]


def rungs(limits: Limits, needs: Iterable[int]) -> list[int]:
    """Containers in MiB, for heap needs in bytes. The grid stops short of a large limit, so that is the last rung."""
    heaps = hybrid(*heap_bounds(limits.unit * MIB, limits.most * MIB), needs)
    containers = {-(-container_of(heap // MIB) // limits.unit) * limits.unit for heap in heaps}
    return [*sorted(size for size in containers if size < limits.most), limits.most]
