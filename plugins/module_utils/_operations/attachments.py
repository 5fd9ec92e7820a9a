"""A run's attachment: one file that all its points read where it lies. A snapshot would be copied for each."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from .._job.errors import InvalidJob, SnapshotNeeded
from .._job.messages import StartRequest
from .._job.types import Intent
from .._store import files
from .._store.store import Run, StoredJob


def source_for(job: StoredJob, intent: Intent, request: StartRequest) -> Path | None:
    """The upload, or that of an earlier run which has the same points. None if the job has no attachment."""
    if "_attachment" not in intent["spec"]:
        return None
    upload = request.get("attachment")
    if upload:
        return Path(upload)
    for earlier in job.latest_first():
        with contextlib.suppress(files.UnreadableRecord):
            if earlier.intent["fingerprint"] == intent["fingerprint"] and earlier.attachment.exists():
                return earlier.attachment
    if "attachment" in request:
        raise SnapshotNeeded
    raise InvalidJob(
        f"The calls of {job.name} are stored only for the job as its script has made it. Run the script again."
    )


def store(run: Run, request: StartRequest) -> None:
    source = source_for(run.job, run.intent, request)
    if source and source != run.attachment:
        with files.draft_beside(run.attachment) as draft:
            try:
                os.link(source, draft)
            except OSError:  # An upload has no name to link.
                shutil.copyfile(source, draft)
                draft.chmod(0o600)
            draft.replace(run.attachment)
