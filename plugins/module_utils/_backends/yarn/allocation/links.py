"""Making what a NodeManager has fetched for a container appear in JOB_DIR."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ...._job.errors import InvalidJob
from ...._store import files, job_dir
from ...._store.store import Run
from ..types import Link
from ..wire.protocol import Resource


def resources_of(links: list[Link]) -> dict[str, Resource]:
    """A NodeManager pastes these names into a script, so they hold no text of the user's."""
    return {_name_in_container(number): Resource(*link["resource"]) for number, link in enumerate(links)}


@contextlib.contextmanager
def in_job_dir(run: Run, attempt: int, links: list[Link]) -> Iterator[None]:
    if not links:
        yield
        return
    job_dir.create(run.intent)
    # Nodes that share a JOB_DIR have one link between them, so it leads by way of a path that each has alike.
    relay = Path("links" if run.intent["is_scratch"] else f"/tmp/jobyard-{run.intent['key']}-{run.task or 0}-{attempt}")
    relay.mkdir(mode=0o700, exist_ok=True)
    if relay.is_symlink() or relay.stat().st_uid != os.getuid():
        raise InvalidJob(f"{relay} on this node belongs to someone else.")
    try:
        for number, link in enumerate(links):
            _link(relay / link["name"], Path(_name_in_container(number)).resolve())
            _link(Path(run.intent["job_dir"], link["name"]), relay.absolute() / link["name"])
        yield
    finally:
        shutil.rmtree(relay, ignore_errors=True)


def _name_in_container(number: int) -> str:
    return f"extra-{number}"


def _link(path: Path, destination: Path) -> None:
    if path.exists() and not path.is_symlink():
        raise InvalidJob(f"{path} is in the way of the link to an entry of yarn.archives or yarn.files.")
    draft = files.draft_name(path)
    draft.symlink_to(destination)
    draft.replace(path)
