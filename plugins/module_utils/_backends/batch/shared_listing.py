"""One listing for all who wait on a login node, so that waiting for more jobs asks the scheduler no more often."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import cast

from ..._job.typed import TypedDict
from ..._store import files
from .commands import Silence
from .dialect import Dialect
from .queue import Listing, QueuedJob

# A renewal is two requests to slurmctld, so this makes six in the busiest minute.
_INTERVAL = 24


class _StoredListing(TypedDict, total=False):
    jobs: list[QueuedJob]  # They come back as lists.
    expected_starts: dict[str, int]  # Apart, since a run of release 0.1.0 reads this file too, and takes no longer row.
    silence: str  # In their place, if the scheduler did not answer.


class SharedListing:
    def __init__(self, dialect: Dialect, cluster: str | None, folder: Path) -> None:
        self._dialect = dialect
        self._cluster = cluster
        self._folder = folder / (cluster or "own")
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def recent(self) -> Listing | None:
        """Return the last listing without a wait, and have it renewed in the background when that is due."""
        try:
            stored = files.read(self._folder / "listing.json", _StoredListing)
        except files.UnreadableRecord:
            stored = None
        if stored is None:
            return None
        if self._claim_interval():
            self._renew_in_background()
        if "silence" in stored:
            raise Silence(stored["silence"])
        starts = stored.get("expected_starts", {})
        return {row[0]: QueuedJob(*row)._replace(expected_start=starts.get(row[0])) for row in stored["jobs"]}

    def fresh(self, is_local: bool = False) -> Listing:
        self._claim_interval()
        try:
            listing = self._dialect.listing(self._cluster, is_local=is_local)
        except Silence as silence:
            files.replace(self._folder / "listing.json", _StoredListing(silence=str(silence)))
            raise
        rows = [cast(QueuedJob, job[:-1]) for job in listing.values()]
        starts = {job.id: job.expected_start for job in listing.values() if job.expected_start}
        files.replace(self._folder / "listing.json", _StoredListing(jobs=rows, expected_starts=starts))
        return listing

    def _claim_interval(self) -> bool:
        claim = self._folder / f"turn-{int(time.time() // _INTERVAL)}"
        try:
            claim.touch(exist_ok=False)
        except FileExistsError:
            return False
        for earlier in self._folder.glob("turn-*"):
            # A neighbour may be another login node's present, by its own clock.
            if abs(int(earlier.name[5:]) - int(claim.name[5:])) > 2:
                earlier.unlink(missing_ok=True)
        return True

    def _renew_in_background(self) -> None:
        # A scheduler that is down takes many seconds to say so, and the log must flow meanwhile.
        if os.fork():
            return
        try:
            os.setsid()
            for fd in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), fd)
            with contextlib.suppress(Silence):
                self.fresh(is_local=True)  # Whoever misses a job in it asks again, in full.
        finally:
            os._exit(0)
