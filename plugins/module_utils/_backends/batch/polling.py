"""Comparing many runs with one listing of the queue."""

from __future__ import annotations

import time

from ..._job import states
from ..._job.types import State, Status
from ..._store.store import Run
from .chain import Chain, NeedsFreshListing, fence_off, with_forgotten
from .commands import Silence
from .dialect import Dialect
from .queue import Listing, by_task, cluster_of
from .shared_listing import SharedListing


class Polling:
    def __init__(self, dialect: Dialect, is_following: bool) -> None:
        self._dialect = dialect
        self._is_following = is_following
        self._listings: dict[str | None, tuple[float, Listing]] = {}

    def poll(self, runs: list[Run]) -> list[Status | None]:
        sent = {run: run.pieces.sent() for run in runs if run.is_fed}
        parts = {run: self._open_tasks(run, sent.get(run)) if run.has_tasks else [run] for run in runs}
        statuses = self._review([Chain(part, self._dialect) for run in runs for part in parts[run]])
        results = []
        for run in runs:
            waits = []
            for part in parts[run]:
                status = statuses[part]
                if part is not run and status and status["state"] in states.FINAL:
                    if part.path.exists() or not run.is_cancelled():  # The run's outcome speaks for the others.
                        part.finish(status)
                else:
                    waits.append(status)
            if run in sent and has_unsent(run, sent[run]):
                results.append(self._feed(run, sent[run], waits))
            elif waits:
                results.append(None if None in waits else waits[0])
            else:
                results.append(run.outcome_of_tasks() or _cancel_once_stopped(run))
        return results

    def _feed(self, run: Run, sent: int, waits: list[Status | None]) -> Status | None:
        """For a scheduler whose sweeps may go out in pieces: send more of one, and say how it stands."""
        raise NotImplementedError

    def _open_tasks(self, run: Run, sent: int | None) -> list[Run]:
        """Those sent that have no outcome. Of the many that only wait their turn, the first stands for all."""
        begun = run.begun_tasks()
        tasks = run.tasks()[:sent]
        opened: list[Run] = [task for task in tasks if task.index in begun and not task.has("outcome")]
        unbegun = [task for task in tasks if task.index not in begun]
        if len(unbegun) < 2:
            return [*opened, *unbegun]
        cluster, firsts = cluster_of(run), run.array_ids()
        try:
            try:
                listing = self._recent_listing(cluster, run)
            except NeedsFreshListing:
                listing = self._fresh_listing(cluster, run)
        except Silence:
            return [*opened, unbegun[0]]
        if sent is None:
            jobs = [listing.get(f"{firsts[task.array]}_{task.slot}") for task in unbegun]
        else:
            jobs = [listing.get(task.native_ids()[0]) for task in unbegun]
        is_waiting = [bool(job and job.state == "PENDING" and not self._dialect.why_hopeless(run, job)) for job in jobs]
        waiting = [task for task, waits in zip(unbegun, is_waiting) if waits]
        return [*opened, *waiting[:1], *(task for task, waits in zip(unbegun, is_waiting) if not waits)]

    def _review(self, chains: list[Chain]) -> dict[Run, Status | None]:
        statuses: dict[Run, Status | None] = {}
        for cluster in {chain.cluster for chain in chains}:
            here = [chain for chain in chains if chain.cluster == cluster]
            try:
                try:
                    statuses.update(self._compared(here, self._recent_listing(cluster, here[0].run), is_fresh=False))
                except NeedsFreshListing:
                    listing = with_forgotten(self._fresh_listing(cluster, here[0].run), here, self._dialect)
                    statuses.update(self._compared(here, listing, is_fresh=True))
            except Silence as silence:
                statuses.update(
                    {chain.run: chain.outcome_by_files() or self._unheard(chain, silence) for chain in here}
                )
        return statuses

    def _compared(self, chains: list[Chain], listing: Listing, is_fresh: bool) -> dict[Run, Status | None]:
        listings = by_task(listing)
        fence_off([chain for chain in chains if chain.is_abandoned(listings[chain.run.slot], is_fresh)])
        arrays = {job_id.partition("_")[0] for job_id in listing if "_" in job_id}
        statuses: dict[Run, Status | None] = {}
        for chain in chains:
            if chain.run.slot is None and arrays.intersection(chain.ids):  # Its own id is in no listing.
                statuses[chain.run] = self._dialect.unasked_array()
            else:
                statuses[chain.run] = chain.review(listings[chain.run.slot], is_fresh)
        return statuses

    def _unheard(self, chain: Chain, silence: Silence) -> Status:
        # One who waits goes on by the files: the job writes its outcome with or without the scheduler.
        by_files: State = "running" if chain.is_in_attempt else "pending"
        return {"state": by_files if self._is_following else "unknown", "message": str(silence)}

    def _recent_listing(self, cluster: str | None, run: Run) -> Listing:
        if self._is_following:
            listing = self._shared(cluster, run).recent()
        else:
            taken_at, listing = self._listings.get(cluster, (0.0, None))
            listing = listing if time.monotonic() - taken_at < 1 else None
        if listing is None:
            raise NeedsFreshListing
        return listing

    def _fresh_listing(self, cluster: str | None, run: Run) -> Listing:
        if self._is_following:
            return self._shared(cluster, run).fresh()
        listing = self._dialect.listing(cluster)
        self._listings[cluster] = time.monotonic(), listing
        return listing

    def _shared(self, cluster: str | None, run: Run) -> SharedListing:
        return SharedListing(self._dialect, cluster, run.job.store.path / "listings" / run.job.path.parent.name)


def has_unsent(run: Run, sent: int) -> bool:
    return (sent < len(run.intent["tasks"]) or bool(run.pieces.owed())) and not run.is_cancelled()


def _cancel_once_stopped(run: Run) -> Status | None:
    """A task that was taken to be waiting may have begun just before the cancel."""
    cancel = run.cancellation()
    return cancel if all(run.one_task(index).has("outcome") for index in run.begun_tasks()) else None
