"""A benchmark's `points`. Each sample is written when it is taken, so it outlives whatever ends the attempt."""

from __future__ import annotations

import itertools
from typing import Any

from .._job import usage
from .._job.benchmark import points_to_time
from .store import Attempt

_ENDING = ("state", "reason", "exit_code", "message")


def part_name(number: int) -> str:
    return f"sample-{number}"


def points_of_benchmark(
    spec: dict[str, Any], attempt: Attempt, status: dict[str, Any], with_timelines: bool = False
) -> list[dict[str, Any]]:
    """`status` is the whole run's. It speaks for the points that have neither failed nor had all their runs."""
    points = points_to_time(spec)
    taken: list[list[dict[str, Any]]] = [[] for _ in points]
    for number in itertools.count(1):
        stored = attempt.read(part_name(number))
        if stored is None:
            break
        taken[stored["point"]].append(stored)
    return [
        {"params": params, **_point(own, spec["benchmark"]["runs"], status, with_timelines)}
        for params, own in zip(points, taken)
    ]


def _point(taken: list[dict[str, Any]], runs: int, status: dict[str, Any], with_timelines: bool) -> dict[str, Any]:
    timed = [each for each in taken if not each["is_warmup"]]
    failures = [each for each in taken if each["state"] != "succeeded"]
    ending = failures[0] if failures else timed[-1] if len(timed) == runs else status
    return {
        **{key: ending.get(key) for key in _ENDING},
        "usage": usage.one_after_another([each["usage"] for each in timed if each["state"] == "succeeded"]),
        "samples": [_sample(each, with_timelines) for each in timed],
    }


def _sample(stored: dict[str, Any], with_timeline: bool) -> dict[str, Any]:
    timeline = {"timeline": stored["usage"].get("timeline")} if with_timeline else {}
    return {**usage.of_point(stored["usage"]), **{key: stored.get(key) for key in _ENDING}, **timeline}
