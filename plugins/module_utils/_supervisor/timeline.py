"""Memory over time in a bounded space: the most in each step, with steps that double as the program goes on."""

from __future__ import annotations

from .._job.types import MemoryTimeline

_FIRST_STEP = 0.05
_MOST_STEPS = 128


class Timeline:
    def __init__(self) -> None:
        self._step = _FIRST_STEP
        self._values: list[int] = []
        self._latest = 0

    def add(self, elapsed: float, value: int) -> None:
        while elapsed >= self._step * _MOST_STEPS:
            self._values, self._step = _coarser(self._values, 2), self._step * 2
        index = int(elapsed / self._step)
        self._values += [self._latest] * (index - len(self._values))
        self._values[index:] = [max([value, *self._values[index:]])]
        self._latest = value

    def as_json(self) -> MemoryTimeline:
        return {"step_s": self._step, "memory_bytes": self._values}


def summed(timelines: list[MemoryTimeline]) -> MemoryTimeline:
    step = max(each["step_s"] for each in timelines)
    rows = [_coarser(each["memory_bytes"], round(step / each["step_s"])) for each in timelines]
    totals = [sum(row[index] for row in rows if index < len(row)) for index in range(max(map(len, rows)))]
    return {"step_s": step, "memory_bytes": totals}


def _coarser(values: list[int], factor: int) -> list[int]:
    return [max(values[index : index + factor]) for index in range(0, len(values), factor)]
