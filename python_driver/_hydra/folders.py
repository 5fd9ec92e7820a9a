"""The sweep's folder on this machine, and bringing each job's files into it."""

import logging
import os
import tempfile
from pathlib import Path
from typing import Any

from ansible_collections.jobyard.core.plugins.module_utils._store.files import IGNORE_MARKER

from .._errors import JobyardError
from .._executor.future import Future
from .node import SWEEP_FOLDER

_log = logging.getLogger("jobyard")


def prepare(folder: Path, mode: object, workdir: str | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if mode is not None:
        folder.chmod(int(str(mode), 8))
    # Or each sweep would ship the results of those before it, and count as changed.
    if workdir is not None and Path(workdir) in folder.resolve().parents:
        (folder / IGNORE_MARKER).touch()


def start_within(workdir: str | None) -> str:
    """Where this process is among the shipped files."""
    here = Path.cwd()
    return str(here.relative_to(workdir)) if workdir is not None and here.is_relative_to(workdir) else "."


def bring(future: Future[Any], globs: list[str], folder: Path) -> None:
    """A job's value is worth having even if its files cannot be had, so that is only a warning."""
    job = future.job
    try:
        with tempfile.TemporaryDirectory(dir=folder, prefix=".fetching-") as draft:
            fetched = job.fetch(draft, point=future.point, outputs=[f"{SWEEP_FOLDER}/{glob}" for glob in globs])
            for source in fetched.glob(f"*/{SWEEP_FOLDER}"):
                for path in [each for each in source.rglob("*") if each.is_file()]:
                    destination = folder / path.relative_to(source)
                    destination.parent.mkdir(parents=True, exist_ok=True)
                    os.replace(path, destination)
    except (JobyardError, OSError) as error:
        _log.warning(f"A job's files are still on the cluster ({error}). Try: jobyard fetch {job.name} {SWEEP_FOLDER}")
