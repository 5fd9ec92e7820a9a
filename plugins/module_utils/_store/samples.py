"""A benchmark's `points`. Each sample is written when it is taken, so it outlives whatever ends the attempt."""

from __future__ import annotations

import itertools

from .._job import usage
from .._job.benchmark import points_to_time
from .._job.types import Params, Point, Record, Sample, Spec, StoredSample
from .store import Attempt


def part_name(number: int) -> str:
    return f"sample-{number}"


def points_of_benchmark(spec: Spec, attempt: Attempt, record: Record, with_timelines: bool = False) -> list[Point]:
    """The record speaks for the points that have neither failed nor had all their runs."""
    points = points_to_time(spec)
    taken: list[list[StoredSample]] = [[] for _ in points]
    for number in itertools.count(1):
        stored = attempt.read(part_name(number), StoredSample)
        if stored is None:
            break
        taken[stored["point"]].append(stored)
    return [
        _point(params, own, spec["benchmark"]["runs"], record, with_timelines) for params, own in zip(points, taken)
    ]


def _point(params: Params, taken: list[StoredSample], runs: int, record: Record, with_timelines: bool) -> Point:
    timed = [each for each in taken if not each["is_warmup"]]
    failures = [each for each in taken if each["state"] != "succeeded"]
    ending: StoredSample | Record = record
    if failures:
        ending = failures[0]
    elif len(timed) == runs:
        ending = timed[-1]
    return {
        "params": params,
        "state": ending["state"],
        "reason": ending.get("reason"),
        "exit_code": ending.get("exit_code"),
        "message": ending["message"],
        "usage": usage.one_after_another([each["usage"] or {} for each in timed if each["state"] == "succeeded"]),
        "samples": [_sample(each, with_timelines) for each in timed],
    }


def _sample(stored: StoredSample, with_timeline: bool) -> Sample:
    sample: Sample = {
        **usage.of_point(stored["usage"]),
        "state": stored["state"],
        "reason": stored.get("reason"),
        "exit_code": stored.get("exit_code"),
        "message": stored["message"],
    }
    if with_timeline:
        sample["timeline"] = (stored["usage"] or {}).get("timeline")
    return sample
