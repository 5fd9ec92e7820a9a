"""Holding a job's records against what its own processes have witnessed."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from support.waiting import lines_of
from support.witness import Start, Witness

from .submitters import Record
from .tally import Breach, Finding


def _described(start: Start) -> str:
    return f"rank {start.rank} of run {start.label}, attempt {start.attempt},"


def double_starts(starts: list[Start], records: list[Record], retries: int, agains: int) -> Iterator[Finding]:
    """`records` has one for each run, in order."""
    attempts = {str(record["run_number"]): record["attempt"] for record in records}
    for start, count in Counter(starts).items():
        if count > 1:
            yield Breach.DOUBLE_START, f"{_described(start)} was executed {count} times"
        if start.attempt > min(attempts.get(start.label, 0), 1 + retries):
            yield Breach.DOUBLE_START, f"{_described(start)} is not in the record, or is over the budget"
    repeated = [
        later["run_number"]
        for earlier, later in pairwise(records)
        if earlier["state"] == "succeeded" and earlier["fingerprint"] == later["fingerprint"]
    ]
    if len(repeated) > agains:
        yield Breach.DOUBLE_START, f"runs {repeated} repeated a success, and only {agains} submits asked for that"


def false_successes(witness: Witness, records: list[Record], ranks: int) -> Iterator[Finding]:
    ends = set(witness.ends())
    for record in records:
        due = {Start(str(rank), record["attempt"], str(record["run_number"])) for rank in range(ranks)}
        if record["state"] == "succeeded" and not due <= ends:
            yield Breach.FALSE_SUCCESS, f"run {record['run_number']} did not get to its end"


def witnessed(witness: Witness) -> Iterator[Finding]:
    """For a job whose runs have all ended."""
    for start in witness.overlaps():
        yield Breach.OVERLAP, f"{_described(start)} found an earlier start alive"
    for line in lines_of(witness.path / "broken"):
        yield Breach.BROKEN_START, f"rank, attempt and run {line}"
    for rank in witness.alive():
        yield Breach.SURVIVOR, f"a process of rank {rank}"


def shared_gpus(marks: Path) -> Iterator[Finding]:
    for line in lines_of(marks / "shared"):
        yield Breach.SHARED_GPU, f"job, host and GPU {line}"
