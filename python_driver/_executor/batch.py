"""Calls that go out together, and the job that they make."""

import os
import re
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ansible_collections.jobyard.core.plugins.module_utils._job import fields
from ansible_collections.jobyard.core.plugins.module_utils._job.calls import KEY_VARIABLE
from ansible_collections.jobyard.core.plugins.module_utils._job.kinds import FieldError

from .._client import as_json
from .._errors import InvalidJob
from .attachment import PYTHON, Attachment
from .future import Future

_LONGEST_NAME = 46  # A job's name has 64 characters, and two digests follow.
_REFUSED = {
    "run": "the function is the program",
    "matrix": "`map` makes the sweep",
    "benchmark": "each call runs once",
    "resume": "a changed call starts afresh",
    "resume_from": "a changed call starts afresh",
    "if_active": "equal calls attach, and others run beside them",
}


class Batch:
    def __init__(self, folder: Path, function: Callable[..., object], are_chunks: bool = False) -> None:
        self.attachment = Attachment(folder, are_chunks)
        self.futures: dict[str, list[Future[Any]]] = {}  # By key.
        self.began_at = self.grown_at = time.monotonic()
        self.label = _label_of(function)
        self.is_whole = are_chunks  # That of a map takes no further call.


def checked_fields(given: Mapping[str, object]) -> dict[str, Any]:
    """The job without its calls."""
    for field in given.keys() & _REFUSED:
        raise InvalidJob(f"{field}: an executor does not take this, since {_REFUSED[field]}.")
    job: Any = as_json({field: value for field, value in given.items() if value is not None})
    if len(str(job.get("name", ""))) > _LONGEST_NAME:
        raise InvalidJob(f"name: an executor's may have {_LONGEST_NAME} characters.")
    if "packages" in job:
        job.setdefault("python", PYTHON)
    try:
        fields.parse(job_of(job, "call", ["0"]))
    except FieldError as error:
        raise InvalidJob(str(error)) from None
    return dict(job)


def job_of(job: Mapping[str, object], label: str, keys: list[str]) -> dict[str, object]:
    own = {"run": ["python3"], "matrix": {KEY_VARIABLE: keys}}
    return {"name": f"{label}-{os.urandom(4).hex()}", **job, **own}


def options_of(job: Mapping[str, object], batch: Batch) -> dict[str, object]:
    return {"attachment": batch.attachment.path, "python": sys.executable, "is_named": "name" in job}


def _label_of(function: Callable[..., object]) -> str:
    name = str(getattr(getattr(function, "func", function), "__name__", ""))  # `func` is a partial's.
    return re.sub(r"[^A-Za-z0-9_]", "", name).strip("_")[:_LONGEST_NAME] or "call"
