"""A sweep that is larger than MaxArraySize goes out as several arrays: all of them, or none."""

from __future__ import annotations

import contextlib
import re
from typing import Callable

from ..._job.errors import JobError
from ..._job.types import Arrays, Receipt
from ..._store.store import Run
from ..base import Unclear
from ..batch.commands import Silence
from ..batch.queue import tag_of
from .batch import Batch
from .commands import Commands, on_cluster
from .queue import squeue

_DEFAULT_SIZE = 1001


def largest_array(configuration: str) -> int:
    limits = re.findall(r"(?:^MaxArraySize\s*=\s*|\bmax_array_tasks=)([1-9][0-9]*)", configuration, re.MULTILINE)
    return min(map(int, limits), default=_DEFAULT_SIZE)


def submit_all(run: Run, commands: Commands, send: Callable[[int, list[str]], Receipt]) -> Receipt:
    """`send` submits one array, held, behind the given ids. They are released once all have been accepted."""
    receipts: list[Receipt] = []
    try:
        for array in range(Batch(run).array_count):
            # Each array has a limit of its own, so only one after another do they keep to `parallel`.
            behind = receipts[-1:] if "parallel" in run.intent["spec"] else []
            receipts.append(send(array, [receipt["native_id"] for receipt in behind]))
    except JobError:
        with contextlib.suppress(Silence):
            _take_back(run, commands)
        raise
    arrays = Arrays(ids=[receipt["native_id"] for receipt in receipts], receipt=receipts[0])
    run.publish("arrays", arrays)
    try:
        return _release(run, commands, arrays)
    except Silence as silence:
        raise Unclear(f"It is unclear whether Slurm released the sweep's arrays: {silence}") from None


def complete(run: Run, commands: Commands) -> Receipt | None:
    """Finish a submit that was cut short, or undo it."""
    arrays = run.read("arrays", Arrays)
    if arrays:
        return _release(run, commands, arrays)
    _take_back(run, commands)
    return None


def _release(run: Run, commands: Commands, arrays: Arrays) -> Receipt:
    receipt = arrays["receipt"]
    if "hold" not in Batch(run).options:
        listing = squeue(commands, receipt["cluster"]).values()
        held = {job.id.partition("_")[0] for job in listing if job.reason == "JobHeldUser"}.intersection(arrays["ids"])
        if held:
            commands.ask("scontrol", *on_cluster(receipt["cluster"]), "release", ",".join(sorted(held)))
    return receipt


def _take_back(run: Run, commands: Commands) -> None:
    for cluster in str(Batch(run).options.get("clusters", "")).split(","):
        own = [job for job in squeue(commands, cluster).values() if tag_of(run) in job.comment]
        commands.scancel(sorted({job.id.partition("_")[0] for job in own}), cluster)
