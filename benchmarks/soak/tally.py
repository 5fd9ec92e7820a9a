"""What the soak counts. Counts go into a file as they come, so a soak that is cut off loses none."""

import json
from collections import Counter
from collections.abc import Iterable
from enum import Enum
from pathlib import Path


class Figure(Enum):
    SUBMITS = "submits"
    COMMANDS = "  as whole commands"
    RACED = "  that raced another of their job"
    STARTED = "  that started a run"
    ATTACHED = "  that found their run active or done"
    CONFLICTS = "  that met a conflict"
    REFUSED = "  that were refused"
    CUT = "  that a fault left without an answer"
    JOBS = "jobs"
    LAST_REPEATS = "further submits, to bring a job to success"
    RUNS = "runs"
    SUCCEEDED = "  that succeeded"
    FAILED = "  that failed"
    CANCELLED = "  that were cancelled"
    STARTS = "starts of a rank"
    GPU_STARTS = "  on reserved GPUs"
    GPU_WAITS = "runs seen waiting for a GPU"
    BUILD_RACES = "races between builders of one environment"
    LEFT_OUT = "jobs left out for lack of time"


class Fault(Enum):
    COMMAND = "commands killed"
    PYTHON = "sessions' Pythons killed"
    ANSIBLE = "sessions' Ansibles killed"
    SESSION = "sessions killed whole"
    SSH = "ssh connections killed"
    RUNTIME = "pipes' Pythons killed on the target"
    SUBMITTER = "submits killed on the target"
    BEFORE_RECEIPT = "  between a run's intent and its receipt"
    BUILDER = "builders killed"
    SUPERVISOR = "supervisors killed"
    MASTER = "application masters killed"
    FREEZE = "connections frozen"
    LONG_FREEZE = "  for longer than jobyard waits"
    RESTART = "schedulers restarted"


class Breach(Enum):
    DOUBLE_START = "double starts"
    OVERLAP = "overlaps"
    SHARED_GPU = "two jobs on one GPU"
    FALSE_SUCCESS = "false successes"
    STUCK = "stuck names"
    SURVIVOR = "survivors"
    LEAK = "leaked secrets"
    BROKEN_START = "starts without their packages or secret"
    CRASH = "calls that crashed or hung"


Finding = tuple[Breach, str]


class Tally:
    """One back end's lines in the file. Any thread or process may add to it."""

    def __init__(self, file: Path, backend: str) -> None:
        self._file, self._backend = file, backend
        self._found: set[Finding] = set()

    def count(self, what: Figure | Fault, number: int = 1, detail: str = "") -> None:
        self._write(what.value, number, detail)

    def report(self, findings: Iterable[Finding]) -> None:
        """One that is found again counts once."""
        for breach, detail in findings:
            if (breach, detail) not in self._found:
                self._found.add((breach, detail))
                self._write(breach.value, 1, detail)
                print(f"{self._backend}: {breach.value}: {detail}", flush=True)

    def _write(self, what: str, number: int, detail: str = "") -> None:
        with self._file.open("a") as file:
            file.write(json.dumps([self._backend, what, number, detail]) + "\n")


def totals(file: Path) -> dict[str, Counter[str]]:
    """By back end, and for `all`."""
    counts: dict[str, Counter[str]] = {}
    for backend, what, number, _ in map(json.loads, file.read_text().splitlines()):
        counts.setdefault(backend, Counter())[what] += number
    return {**dict(sorted(counts.items())), "all": sum(counts.values(), Counter())}


def table(counts: dict[str, Counter[str]]) -> str:
    lines = ["".join(f"{backend:>11}" for backend in counts)]
    for group in (Figure, Fault, Breach):
        for what in group:
            lines.append("".join(f"{each[what.value]:11}" for each in counts.values()) + f"  {what.value}")
        lines.append("")
    return "\n".join(lines)
