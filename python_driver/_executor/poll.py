"""The one thread that waits for all of an executor's calls, and settles their futures."""

import contextlib
import dataclasses
import threading
import time
import warnings
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ansible_collections.jobyard.core.plugins.module_utils._job.messages import CallsOfRun, EndedCall
from ansible_collections.jobyard.core.plugins.module_utils._job.types import Record

from .._client import Client
from .._errors import JobyardError, Unreachable
from .._observers import Warnings
from ..runner import Job
from .future import Future
from .results import ending_of

if TYPE_CHECKING:
    from ansible_collections.jobyard.core.plugins.plugin_utils._engine.report import CollectedCalls, PlacedCalls

_SHORTEST_ROUND = 0.05
_LONGEST_PAUSE = 30


class _Place(NamedTuple):
    host: str
    name: str
    run: int


@dataclasses.dataclass
class _AwaitedRun:
    job: Job
    futures: dict[int, list[Future[Any]]] = dataclasses.field(default_factory=dict)  # By point.
    unwanted: set[int] = dataclasses.field(default_factory=set)  # The points that have yet to be told to stop.
    refreshed_at: float = 0


class Poll(Warnings):
    def __init__(self, client: Client, folder: Path, lock: threading.Condition) -> None:
        self.message = ""  # What the calls wait for.
        self._client = client
        self._folder = folder
        self._lock = lock
        self._runs: dict[_Place, _AwaitedRun] = {}
        self._points: dict[Future[Any], tuple[_Place, int]] = {}
        self._is_closed = False
        self.thread = threading.Thread(target=self._poll, name="jobyard-poll", daemon=True)
        self.thread.start()

    @property
    def is_idle(self) -> bool:
        return not self._runs

    def add(self, calls: "PlacedCalls", futures: dict[str, list[Future[Any]]]) -> None:
        """Takes out of `futures`, which is by key, those that the calls are for."""
        record = calls["record"]
        place = _Place(calls["host"], record["name"], record["run_number"])
        with self._lock:
            run = self._runs.setdefault(place, _AwaitedRun(Job(record, self._client)))
            for key, index in calls["indices"].items():
                for future in (each for each in futures.pop(key, ()) if not each.is_left):
                    future.place, self._points[future] = run.job, (place, index)
                    run.futures.setdefault(index, []).append(future)
                    if future.cancelled():
                        run.unwanted.add(index)
            self._drop_if_empty(place)
            self._lock.notify_all()

    def cancel(self, future: Future[Any]) -> None:
        with self._lock:
            if future in self._points:
                place, index = self._points[future]
                self._runs[place].unwanted.add(index)

    def forget(self, future: Future[Any]) -> None:
        """Its call goes on, and nobody waits for it."""
        with self._lock:
            if future in self._points:
                place, index = self._points.pop(future)
                futures = self._runs[place].futures
                futures[index].remove(future)
                if not futures[index]:
                    del futures[index]
                self._drop_if_empty(place)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._lock.notify_all()

    def _drop_if_empty(self, place: _Place) -> None:
        if place in self._runs and not self._runs[place].futures:
            del self._runs[place]
            self._lock.notify_all()

    def _poll(self) -> None:
        pause = 0.0
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._runs or self._is_closed)
                if self._is_closed:
                    return
                awaited = {place: list(run.futures) for place, run in self._runs.items()}
                unwanted = {place: _unwanted_of(run) for place, run in self._runs.items()}
            began = time.monotonic()
            try:
                client = dataclasses.replace(self._client, observer=self)
                client.collect(awaited=_by_host(awaited), unwanted=_by_host(unwanted), folder=self._folder)
            except Unreachable as error:
                if not pause and not self._is_closed:
                    self._warn(f"{error} The calls go on, and their futures wait.")
                self.message, pause = str(error), min(2 * pause + 1, _LONGEST_PAUSE)
            except Exception as error:
                self._give_up(awaited, error)
            else:
                pause = 0
                with self._lock:
                    for place in unwanted.keys() & self._runs.keys():
                        self._runs[place].unwanted.difference_update(unwanted[place])
            time.sleep(max(pause, began + _SHORTEST_ROUND - time.monotonic()))

    def _warn(self, text: str) -> None:
        with contextlib.suppress(Warning):  # A filter that makes it an error must not end this thread.
            warnings.warn(text, stacklevel=1)

    def _give_up(self, awaited: dict[_Place, list[int]], error: Exception) -> None:
        with self._lock:
            futures = [future for future, (place, _) in self._points.items() if place in awaited]
        for future in futures:
            future.conclude(error)
            self.forget(future)

    def collected(self, calls: "CollectedCalls") -> None:
        progress, run = calls["progress"], self._runs.get(_Place(calls["host"], calls["name"], calls["run"]))
        if progress["message"] is not None:
            self.message = progress["message"]
        if run:
            for index in progress["running"]:
                for future in run.futures.get(index, ()):
                    future.has_started = True
        reported_at = time.monotonic()
        for call, results in zip(progress["ended"], calls["results"], strict=True):
            files = {rank: Path(path) for rank, path in results}
            if run:
                self._settle(run, call, files, reported_at)
            for path in files.values():
                path.unlink()

    def _settle(self, run: _AwaitedRun, call: EndedCall, files: dict[int, Path], reported_at: float) -> None:
        def refresh() -> Record:
            if run.refreshed_at < reported_at:  # Once for all that have failed together.
                with contextlib.suppress(JobyardError):
                    run.job.refresh()
                run.refreshed_at = time.monotonic()
            return run.job.record

        for future in list(run.futures.get(call["index"], ())):
            if call["status"]["state"] == "cancelled":
                future.cancel()
            elif not future.cancelled():
                future.conclude(ending_of(call, files, run.job.record, refresh))
            self.forget(future)


def _unwanted_of(run: _AwaitedRun) -> list[int]:
    """Equal calls of a named executor share a point."""
    awaited = run.unwanted & run.futures.keys()
    return [index for index in awaited if all(future.cancelled() for future in run.futures[index])]


def _by_host(points: dict[_Place, list[int]]) -> dict[str, list[CallsOfRun]]:
    by_host = defaultdict(list)
    for place, indices in points.items():
        if indices:
            by_host[place.host].append(CallsOfRun(name=place.name, run=place.run, indices=indices))
    return by_host
