"""A report's content, which is also its JSON, as docs/reference/measuring.md describes it."""

from typing import NotRequired, TypedDict

from ansible_collections.jobyard.core.plugins.module_utils._job.types import (
    Benchmark,
    Curves,
    MachineGroup,
    MemoryTimeline,
    Metrics,
    Params,
    Reason,
    Sample,
    State,
)


class Summary(TypedDict):
    """Of the times of a point's runs that have succeeded."""

    median_s: float | None
    mean_s: float | None
    min_s: float | None
    max_s: float | None
    total_s: float | None
    stddev_s: float | None


class Row(Summary):
    """One point."""

    params: Params
    state: State
    reason: Reason | None
    exit_code: int | None
    message: str
    hosts: list[str]
    wall_s: float | None
    cpu_s: float | None
    peak_memory_bytes: int | None
    memory_method: str | None
    peak_gpu_memory_bytes: int | None
    timeline: NotRequired[MemoryTimeline | None]
    # Only for a job with `metrics`.
    metrics: NotRequired[Metrics]
    metrics_message: NotRequired[str]
    curves: NotRequired[Curves | None]
    # Only a benchmark's rows have these, and the keys of the summary.
    runs: int
    failed_runs: int
    relative: float | None
    relative_low: float | None
    relative_high: float | None
    verdict: str | None
    samples: list[Sample]


class Report(TypedDict):
    name: str
    target: str | None
    backend: str | None
    run_number: int
    state: State
    reason: Reason | None
    started_at: str | None
    machines: list[MachineGroup]
    benchmark: Benchmark | None
    command: str | None  # This and `env` are None except for a benchmark.
    env: dict[str, str] | None
    ranked_by: str | None  # What it is sorted by, else the job's `metrics.best`.
    points: list[Row]
    notes: list[str]
