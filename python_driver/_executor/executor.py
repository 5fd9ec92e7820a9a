"""`jobyard.Executor`. The caller's thread pickles, one thread submits, and one polls."""

import atexit
import concurrent.futures
import dataclasses
import itertools
import math
import os
import shutil
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from ansible_collections.jobyard.core.plugins.module_utils._job.matrix import MOST_POINTS

from .._channel import Channel
from .._client import Client
from .._errors import InvalidJob
from .._observers import Warnings
from ..runner import Inventory, settings_of
from .attachment import PYTHON, Arguments
from .batch import Batch, checked_fields, job_of, options_of
from .future import Future
from .keys import Keys
from .poll import Poll
from .progress import Progress

if TYPE_CHECKING:
    from ansible_collections.jobyard.core.plugins.plugin_utils._engine.report import PlacedCalls

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
# A batch goes out when no call has been added for this long, or when it is this old.
_QUIET, _OLDEST = 0.03, 2.0


class Executor(concurrent.futures.Executor):
    """Runs Python functions on a cluster. The keywords are a job's fields, such as `resources` or `packages`.

    With `name`, a script that is started again attaches to the calls that run, and reuses those that have finished.
    """

    def __init__(
        self, inventory: Inventory = None, *, extra_vars: Mapping[str, object] | None = None, **fields: object
    ) -> None:
        self._job = checked_fields(fields)
        self._workdir = Path(self._job["workdir"]).expanduser().resolve() if "workdir" in self._job else None
        self._is_named = "name" in self._job
        self._channel = Channel(settings_of(inventory, extra_vars))
        self._channel.open()
        self._client = Client(self._channel, folder=os.getcwd())  # The script may change its folder.
        self._folder = Path(tempfile.mkdtemp(prefix="jobyard-calls-"))
        self._pid = os.getpid()
        self._numbers = itertools.count()
        self._pickling = threading.RLock()  # It comes before the other lock, and guards the batch that is still open.
        self._lock = threading.Condition()
        self._batches: deque[Batch] = deque()
        self._futures: set[Future[Any]] = set()  # Those that are not done.
        self._is_shut_down = False
        self._poll = Poll(self._client, self._folder, self._lock)
        self._sender = threading.Thread(target=self._send_until_done, name="jobyard-submit", daemon=True)
        self._sender.start()
        atexit.register(self._at_exit)

    def submit(
        self, fn: Callable[_Parameters, _Result], /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> Future[_Result]:
        """The function and its arguments count as they are now. The call goes out in the background."""
        with self._pickling:
            self._check(fn)
            with self._lock:
                last = self._batches[-1] if self._batches else None
            is_open = last and not last.is_whole and len(last.futures) < MOST_POINTS
            batch = last if last and is_open else Batch(self._folder, fn)
            try:
                (future,) = self._add(batch, fn, [[(args, kwargs)]])
            finally:
                self._queue(batch, is_new=not is_open)
        return future

    def map(
        self,
        fn: Callable[..., _Result],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[_Result]:
        """Submit one sweep, with a point for each `chunksize` inputs. The results come in the inputs' order."""
        self._check(fn)
        if chunksize < 1 or buffersize is not None:
            raise ValueError("chunksize must be 1 or more, and a sweep has no buffersize: `parallel` limits what runs.")
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        inputs: Iterator[Arguments] = ((arguments, {}) for arguments in zip(*iterables, strict=False))
        batch = Batch(self._folder, fn, are_chunks=True)
        try:
            futures = self._add(batch, fn, iter(lambda: list(itertools.islice(inputs, chunksize)), []))
        except BaseException:
            batch.attachment.discard()
            raise
        self._queue(batch, is_new=True)
        return self._results(futures[::-1], deadline, Progress(batch.label, len(futures), lambda: self._poll.message))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """`cancel_futures` also stops the calls that are running."""
        with self._pickling, self._lock:
            self._is_shut_down = True
            futures = list(self._futures)
            self._lock.notify_all()
        for future in futures if cancel_futures else ():
            future.cancel()
        if wait and threading.current_thread() not in (self._sender, self._poll.thread):
            self._sender.join()

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        atexit.unregister(self._at_exit)
        if isinstance(error, KeyboardInterrupt):
            self._interrupt()
            return
        try:
            self.shutdown()
        except KeyboardInterrupt:
            self._interrupt()
            raise

    def _at_exit(self) -> None:
        if os.getpid() == self._pid:
            self.__exit__(None, getattr(sys, "last_value", None), None)

    def _interrupt(self) -> None:
        """A second Ctrl-C ends this wait too."""
        self._let_go(list(self._futures))
        self.shutdown()

    def _let_go(self, futures: list[Future[Any]]) -> None:
        """Nobody will ask for their results. Those of a named executor may serve the next script."""
        for future in futures:
            if self._is_named:
                future.is_left = True
                self._poll.forget(future)
            future.cancel()

    def _check_is_open(self) -> None:
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def _check(self, function: object) -> None:
        self._check_is_open()
        if os.getpid() != self._pid:
            raise RuntimeError("An executor does not work in a forked process. Make a new one there.")
        if not callable(function):
            raise TypeError(f"{type(function).__name__!r} object is not callable")

    def _add(
        self, batch: Batch, function: Callable[..., object], points: Iterable[list[Arguments]]
    ) -> list[Future[Any]]:
        pickled, keys = batch.attachment.add_pickle(function), Keys()
        futures: list[Future[Any]] = []
        of_function = keys.of((PYTHON, batch.is_whole, function)) if self._is_named else ""
        for calls in points:
            if len(futures) == MOST_POINTS:
                raise InvalidJob(f"A map may have {MOST_POINTS:,} points. Give a larger chunksize.")
            key = keys.of((of_function, calls)) if self._is_named else str(next(self._numbers))
            if key not in batch.futures:
                batch.attachment.add_call(key, pickled, calls)
            futures.append(Future[Any](key, self._lock, self._poll.cancel))
            batch.futures.setdefault(key, []).append(futures[-1])
        with self._lock:
            self._futures.update(futures)
        for future in futures:
            future.add_done_callback(self._futures.discard)
        return futures

    def _queue(self, batch: Batch, is_new: bool) -> None:
        batch.grown_at = time.monotonic()
        if is_new:
            with self._lock:
                self._check_is_open()  # Another thread may have shut it down while a map was being pickled.
                self._batches.append(batch)
                self._lock.notify_all()

    def _results(self, last_first: list[Future[Any]], deadline: float, progress: Progress) -> Iterator[Any]:
        try:
            while last_first:
                progress.wait(last_first, deadline)
                chunk = last_first[-1].result(timeout=0)
                last_first.pop()
                yield from chunk
        finally:
            self._let_go(last_first)

    def _send_until_done(self) -> None:
        while batch := self._next_batch():
            self._send(batch)
        self._poll.close()
        self._channel.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        atexit.unregister(self._at_exit)

    def _next_batch(self) -> Batch | None:
        with self._lock:
            self._lock.wait_for(lambda: self._batches or (self._is_shut_down and self._poll.is_idle))
            if not self._batches:
                return None
        while True:
            with self._pickling, self._lock:
                batch = self._batches[0]
                rest = min(batch.grown_at + _QUIET, batch.began_at + _OLDEST) - time.monotonic()
                if rest <= 0 or batch.is_whole or self._is_shut_down:
                    return self._batches.popleft()
            time.sleep(rest)

    def _send(self, batch: Batch) -> None:
        waiting = {
            key: own for key, own in batch.futures.items() if any(each.is_left or not each.cancelled() for each in own)
        }

        try:
            if waiting:
                batch.attachment.finish(self._workdir)
                client = dataclasses.replace(self._client, observer=_Placing(self._poll, waiting))
                client.submit_batch(job_of(self._job, batch.label, list(waiting)), **options_of(self._job, batch))
        except Exception as error:
            for future in itertools.chain.from_iterable(waiting.values()):
                future.conclude(error)
        finally:
            batch.attachment.discard()
            batch.futures.clear()


class _Placing(Warnings):
    def __init__(self, poll: Poll, waiting: dict[str, list[Future[Any]]]) -> None:
        self._poll = poll
        self._waiting = waiting

    def placed(self, calls: "PlacedCalls") -> None:
        self._poll.add(calls, self._waiting)
