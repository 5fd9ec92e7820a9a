"""Whether a host has the scheduler, whether that answers, and whether it would take a job."""

from __future__ import annotations

import contextlib
import shutil
import time

from ...._doctor.checks import BackendChecks
from ...._doctor.findings import failed, ok, warning
from ...._job.errors import JobError, Unreachable
from ...._job.messages import Detection, Finding
from ...._job.types import Site, Spec
from ...._store.store import Run
from ...base import Refused
from .dialect import StandardDialect

_DEPARTURE_TIMEOUT = 60


def detect(dialect: StandardDialect) -> Detection | None:
    if not shutil.which(dialect.submit_command, path=dialect.environment.get("PATH")):
        return None
    try:
        overview = dialect.overview()
        return {"summary": f"{dialect.label} {overview.version}", "choices": dialect.choices()} if overview else None
    except Unreachable as error:  # It is a login node all the same, and no job should run on it.
        return {"summary": f"{dialect.label}, but {error}", "choices": []}


class StandardChecks(BackendChecks):
    def __init__(self, dialect: type[StandardDialect]) -> None:
        self._dialect = dialect

    def examine(self, site: Site, trial: Spec, secrets: dict[str, str]) -> list[Finding]:
        dialect, name = self._dialect(site), site["backend"]
        mend = f"See that `{dialect.submit_command}` works in a login shell there. jobyard_env can also set PATH."
        try:
            overview = dialect.overview()
            if overview is None:
                return [failed(name, f"{dialect.label} is not set up on this host", mend)]
            answer = f"{dialect.label} {overview.version} answers; {overview.nodes_up} of {overview.nodes} nodes are up"
            if not overview.nodes_up:
                return [failed(name, answer, "Ask the administrator. Jobs wait until a node is back.")]
            dialect.verdict(dialect.request_for(trial))
        except Refused as refusal:
            problem = (
                f"{answer}, but a job with only the inventory's options is refused: {' '.join(str(refusal).split())}"
            )
            return [warning(name, problem.rstrip("."), f"Put what the site asks for into jobyard_{name}.")]
        except Unreachable as error:
            return [failed(name, str(error).partition(" Is this")[0].rstrip("."), mend)]
        return [ok(name, f"{answer}, and it would take a job")]

    def await_departure(self, run: Run) -> None:
        """A job has its outcome a moment before it ends, and NFS keeps the folder of a file that is open."""
        dialect, deadline = self._dialect(run.intent["site"]), time.monotonic() + _DEPARTURE_TIMEOUT
        with contextlib.suppress(JobError):
            while dialect.listing(None).keys() & run.native_ids() and time.monotonic() < deadline:
                time.sleep(1)
