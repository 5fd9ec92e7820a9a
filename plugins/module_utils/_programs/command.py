"""What a rank runs, whichever program its job has."""

from __future__ import annotations

from .._job.store import Run
from . import shell


def of_rank(run: Run) -> list[str]:
    intent = run.intent
    if "dml" in intent["spec"]:
        return [intent["python"], "-IS", intent["runtime"], "dml", str(run.whole.path)]
    return shell.command(intent["spec"]["run"])
