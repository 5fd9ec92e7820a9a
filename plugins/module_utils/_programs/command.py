"""What a rank runs, whichever program its job has."""

from __future__ import annotations

from .._store import files
from .._store.store import Attempt, Run
from . import frameworks
from .shell import command_line
from .singa import job_info


def preparation(run: Run) -> list[str] | None:
    """What each node runs between its setup and its ranks. It leaves a command file, or fails with a cause file."""
    return _of_runtime(run, "singa") if "singa" in run.intent["spec"] else None


def of_rank(run: Run, attempt: int) -> list[str]:
    spec = run.intent["spec"]
    if preparation(run):
        return list((files.read(run.command_file(attempt)) or {})["argv"])
    return _of_runtime(run, "dml") if "dml" in spec else command_line.command(frameworks.with_launch_flags(spec))


def note_start(run: Run, attempt: Attempt, pids: dict[str, list[int]]) -> str | None:
    """The leader calls this once every node has started its ranks. Returns a line for the log, if there is one."""
    return job_info.write(run, attempt, pids) if "singa" in run.intent["spec"] else None


def _of_runtime(run: Run, command: str) -> list[str]:
    return [run.intent["python"], "-IS", run.intent["runtime"], command, str(run.path)]
