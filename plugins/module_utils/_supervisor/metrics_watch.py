"""The first node's reading of the job's `metrics` file. Only it is sure to see the file, so it tells the leader."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from .._job import metrics
from .._job.types import Intent, MetricsField
from .._store import metrics_file
from .._store.job_dir import starting_folder
from .loop import Loop
from .messages import Report

_INTERVAL = 2.0
_REST = 100  # Times as long as a reading has taken, so that the job loses at most 1% of a core.


class MetricsWatch:
    def __init__(
        self, loop: Loop, intent: Intent, field: MetricsField, secrets: Iterable[str], report: Callable[[Report], None]
    ) -> None:
        """It is made before the ranks start, so whatever the file holds now is not theirs."""
        self._loop = loop
        self._report = report
        self._file = field["file"]
        folder = Path(intent["job_dir"]) if self._file.startswith(metrics.IN_JOB_DIR) else starting_folder(intent)
        self._path = folder / metrics.name_in_folder(self._file)
        self._before = self._seen = metrics_file.version_of(self._path)
        self._mask = metrics_file.mask_of(secrets)
        self._has_finished = False
        loop.after(_INTERVAL, self._look)

    def _look(self) -> None:
        if self._has_finished:
            return
        began, version = time.process_time(), metrics_file.version_of(self._path)
        if version != self._seen:
            self._seen = version
            reading, curves = metrics_file.read(self._path, self._file, self._before, self._mask)
            if reading["values"]:  # Otherwise the job may be in the middle of writing, and the last numbers stand.
                self._report({"type": "metrics", "reading": {**reading, "is_live": True}, "curves": curves})
        self._loop.after(max(_INTERVAL, _REST * (time.process_time() - began)), self._look)

    def finish(self) -> None:
        self._has_finished = True
        reading, curves = metrics_file.read(self._path, self._file, self._before, self._mask)
        self._report({"type": "metrics", "reading": reading, "curves": curves})
