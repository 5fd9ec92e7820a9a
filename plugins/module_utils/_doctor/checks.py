"""A back end's part in `jobyard doctor`."""

from __future__ import annotations

import os
from pathlib import Path

from .._job.messages import Finding
from .._job.types import Site, Spec
from .._store.store import Run


class BackendChecks:
    nodes_share_folders = True  # With the target, which then sees what a job writes.

    def examine(self, site: Site, trial: Spec, secrets: dict[str, str]) -> list[Finding]:
        """Whether the system answers, and would take a job. `trial` is one that has been fitted to the site."""
        return []

    def examine_machine(self, site: Site, host: str) -> list[Finding]:
        """What jobs would find on the target itself, for a back end that runs them there."""
        return []

    def fault_of_home(self, path: Path, volume: os.statvfs_result) -> Finding | None:
        """What else is wrong with a jobyard_home that takes files."""
        return None

    def fault_of_nodes(self, run: Run, timeout: float) -> Finding | None:
        """Why the trial job has failed, if the job itself could not say."""
        return None

    def await_departure(self, run: Run) -> None:
        """Wait until the system writes no more into the folders of an ended run."""
