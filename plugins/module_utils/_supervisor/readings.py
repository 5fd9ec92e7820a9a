"""How the nodes' meters add up to a `usage`."""

from __future__ import annotations

from typing import Any

from .._job import usage
from . import timeline


def usage_of(hosts: list[str], by_node: dict[int, dict[str, Any]]) -> dict[str, Any]:
    """A node that was lost, or that has no supervisor, has no reading."""
    readings = [by_node.get(node, {}) for node in range(len(hosts))]
    timelines = [reading["timeline"] for reading in readings if reading]
    return {
        **usage.side_by_side(readings),
        "wall_s": max((reading["wall_s"] for reading in readings if reading), default=None),
        "nodes": [{"host": host, **usage.in_brief(reading)} for host, reading in zip(hosts, readings)],
        "timeline": timeline.summed(timelines) if len(timelines) == len(hosts) else None,
    }
