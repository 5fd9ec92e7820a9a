"""Choosing the sizes of a run with `memory: auto`."""

from __future__ import annotations

from collections.abc import Iterator

from .._backends.base import Backend
from .._job import memory, memory_sizes, usage
from .._job.memory_sizes import MIB, Need
from .._job.messages import Archive
from .._job.types import MemoryPlan, Record
from .._programs.descriptor import NoEstimate
from .._programs.registry import program_of
from .._store.store import Run

_DEFAULT_MIB = 2048
# Rungs can lie close together, and each costs an attempt.
_LEAST_CLIMB = 1.5
_RUNS_RECALLED = 5


def plan(backend: Backend, run: Run, history: list[Record], archive: Archive | None) -> MemoryPlan:
    """The first size, those that follow it after each `oom`, and the reason in words."""
    recent = [record for record in history if record["fingerprint"] and record["started_at"]][-_RUNS_RECALLED:]
    program = program_of(run.intent["spec"])
    try:
        need = program.memory_need(run, archive) if program.estimates_memory else _of_earlier_runs(recent)
    except NoEstimate as trouble:
        need = _of_earlier_runs(recent)
        need = need._replace(why=f"{need.why}, and {trouble}")
    rungs = memory_sizes.rungs(backend.memory_limits(run), need.heaps)
    first = next((rung for rung in rungs if memory_sizes.heap_within(rung) * MIB >= max(need.heaps)), None)
    why = need.why if first else f"{need.why}, but the target has no more"
    first = first or rungs[-1]
    too_small, number = max(_sizes_outgrown(run, recent), default=(0, 0))
    if too_small >= first:
        first, why = _above(too_small, rungs), f"run {number} ran out of memory in {too_small}M"
    sizes = [first]
    while sizes[-1] < rungs[-1]:
        sizes.append(_above(sizes[-1], rungs))
    return {"sizes": sizes, "why": why}


def _above(size: int, rungs: list[int]) -> int:
    return next((rung for rung in rungs if rung >= size * _LEAST_CLIMB), rungs[-1])


def _of_earlier_runs(records: list[Record]) -> Need:
    """What has not succeeded may have stopped short of its peak, and so can only raise the estimate."""
    peak, number = max(((peak, each["run_number"]) for each in records for peak in _node_peaks(each)), default=(0, 0))
    measured = int(peak * usage.HEADROOM / MIB) + 1
    has_success = any(point["state"] == "succeeded" for record in records for point in record["points"])
    if peak and (has_success or measured > _DEFAULT_MIB):
        why = f"run {number} peaked at {peak // MIB}M, and a quarter is added"
        return Need([memory_sizes.heap_within(measured) * MIB], why)
    return Need([memory_sizes.heap_within(_DEFAULT_MIB) * MIB], "no recent run has succeeded, and this rung holds 2G")


def _node_peaks(record: Record) -> Iterator[int]:
    return filter(None, usage.node_peaks(record["points"], *(attempt["usage"] for attempt in record["attempts"])))


def _sizes_outgrown(run: Run, records: list[Record]) -> Iterator[tuple[int, int]]:
    """With their runs' numbers. Changed code gets the benefit of the doubt, once a run of it has come between."""
    for record in records:
        earlier = run.job.run(record["run_number"])
        if earlier.base_fingerprint != run.base_fingerprint and record is not records[-1]:
            continue
        for part in _troubled(earlier, record):
            outcomes = part.attempt_outcomes()
            for index, outcome in enumerate(outcomes):
                if outcome.get("reason") == "oom":
                    yield memory.size_after(earlier.intent, outcomes[:index]) or 0, earlier.number


def _troubled(run: Run, record: Record) -> list[Run]:
    if not run.has_tasks:
        return [run]
    points = zip(record["points"], run.all_points())
    return [task for point, task in points if task.whole is run and (point["attempt"] > 1 or point["reason"] == "oom")]
