"""Which hosts of a target take part in a submit. The first of them leads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..module_utils._job.errors import Conflict, InvalidJob
from ..module_utils._job.matrix import Matrix
from ._survey import Sighting


class Placement(NamedTuple):
    hosts: list[str]
    may_start: bool = True


def node_count(spec: dict[str, Any], pool: list[str]) -> int:
    count: int = len(pool) if spec.get("nodes") == "all" else spec.get("nodes", 1)
    if count > len(pool):
        there = f"only {pool[0]} is" if len(pool) == 1 else f"only {len(pool)} are"
        raise InvalidJob(f"nodes: {count} hosts are needed, but {there} in the target.")
    return count


def place_gang(pool: list[str], count: int, matches: list[Sighting], is_done: Callable[[Sighting], bool]) -> Placement:
    """Hosts keep the play's order, so the leader's fork always starts before those that wait for it."""
    if not matches:
        return Placement(pool[:count])
    last = _last(matches)
    earlier = [host for host in pool if host in last.hosts]
    if len(earlier) == count and last.host in earlier and last.host == earlier[0]:
        return Placement(earlier)  # Its checkpoints may be on these hosts alone.
    return _holder(pool, last, is_done) or Placement(earlier if len(earlier) == count else pool[:count])


def place_sweep(
    pool: list[str],
    spec: dict[str, Any],
    matches: list[Sighting],
    is_continued: Callable[[Sighting], bool],
    is_crowded: bool,
) -> Placement:
    """As many hosts as the points can use, and those that hold earlier points. Only the last leader knows of those."""
    nodes = node_count(spec, pool)
    count = nodes * min(len(Matrix(spec["matrix"])), spec.get("parallel", len(pool)))
    if not matches:
        return Placement(pool[:count])
    last = _last(matches)
    # With fewer forks than hosts, those ahead of the leader could take them all, and wait for it for ever.
    behind = pool[pool.index(last.host) + 1 :] if is_crowded else [host for host in pool if host != last.host]
    if last.host == last.hosts[0] and len(behind) + 1 >= nodes:
        usable = [last.host, *behind]
        return Placement([host for place, host in enumerate(usable) if place < count or host in last.hosts])
    if last.state is None:
        return Placement([last.host], may_start=False)
    if is_continued(last):
        raise Conflict(
            f"Only {last.hosts[0]} knows which points of {spec['name']} have succeeded. "
            "Make it the target's first host, or add --again to run all points."
        )
    return Placement(pool[:count])


def place_to_deal(
    pool: list[str], ring: list[str], matches: list[Sighting], is_done: Callable[[Sighting], bool]
) -> Placement:
    """The first host, and all that it may deal a process to."""
    holder = _holder(pool, _last(matches), is_done) if matches else None
    return holder or Placement([host for host in pool if host == pool[0] or host in ring])


def _last(matches: list[Sighting]) -> Sighting:
    return max(matches, key=lambda match: (match.state is None, match.number))


def _holder(pool: list[str], last: Sighting, is_done: Callable[[Sighting], bool]) -> Placement | None:
    """Only a host that holds a run can answer for it."""
    is_elsewhere = pool[0] != last.host and (last.state is None or is_done(last))
    return Placement([last.host], may_start=False) if is_elsewhere else None
