"""How the nodes' meters add up to a `usage`."""

from __future__ import annotations

from .._job import usage
from .._job.types import Usage
from . import timeline


def usage_of(hosts: list[str], by_node: dict[int, Usage]) -> Usage:
    """A node that was lost, or that has no supervisor, has no reading."""
    readings = [by_node.get(node, {}) for node in range(len(hosts))]
    timelines = [line for reading in readings if (line := reading.get("timeline"))]
    wall_times = [wall for reading in readings if (wall := reading.get("wall_s")) is not None]
    return {
        **usage.side_by_side(readings),
        "wall_s": max(wall_times, default=None),
        "nodes": [{"host": host, **usage.in_brief(reading)} for host, reading in zip(hosts, readings)],
        "timeline": timeline.summed(timelines) if len(timelines) == len(hosts) else None,
    }
