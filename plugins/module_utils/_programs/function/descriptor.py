"""The calls of `jobyard.Executor`. `run` names Python, and the run's attachment is its script."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..descriptor import Program

if TYPE_CHECKING:
    from ..._job.types import Spec
    from ..._store.store import Run


class Function(Program):
    name = "function"
    field = "_attachment"

    def default_outputs(self, spec: Spec) -> list[str]:
        from ..._job.calls import RESULTS

        return [RESULTS]

    def rank_command(self, run: Run, attempt: int) -> list[str]:
        from ..._job.calls import RESULTS, stem_of

        stem = os.path.join(run.intent["job_dir"], RESULTS, stem_of(run.number, attempt))
        return [_python_for(run), str(run.attachment), stem]


def _python_for(run: Run) -> str:
    """The script's own has all its packages, if the node has it and the job has chosen no other."""
    spec = run.intent["spec"]
    own = spec["_attachment"]["python"]
    has_chosen = run.intent.get("environments") or "setup" in spec or "setup" in run.intent["site"]
    return own if not has_chosen and os.access(own, os.X_OK) else spec["run"][0]
