"""The future of one call."""

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from ansible_collections.jobyard.core.plugins.module_utils._job.calls import KEY_VARIABLE

from ..runner import Job

_Result = TypeVar("_Result")


class Future(concurrent.futures.Future[_Result]):
    """Unlike the standard library's, it can be cancelled while its function runs."""

    def __init__(self, key: str, lock: threading.Condition, on_cancel: Callable[["Future[Any]"], None]) -> None:
        """Not for users: futures come from an `Executor`."""
        super().__init__()
        self.key = key
        self.place: Job | None = None
        self.has_started = False
        self.is_left = False  # Its call goes on, although nobody waits for it.
        self._placing = lock
        self._on_cancel = on_cancel
        self._of_ranks: list[_Result] = []
        self._is_cancel_known = False

    @property
    def job(self) -> Job:
        """The run that has the call, with those that went out beside it. This waits until it is submitted."""
        with self._placing:
            self._placing.wait_for(lambda: self.place or self.done())
        if not self.place:
            self.result()  # It raises why there is none.
        assert self.place
        return self.place

    @property
    def point(self) -> dict[str, str]:
        """The call among its job's points, as in `future.job.logs(point=future.point)`."""
        return {KEY_VARIABLE: self.key}

    def results(self, timeout: float | None = None) -> list[_Result]:
        """What each rank has returned."""
        self.result(timeout)
        return self._of_ranks

    def running(self) -> bool:
        return self.has_started and not self.done()

    def cancel(self) -> bool:
        if not super().cancel():
            return False
        with self._placing:
            is_first, self._is_cancel_known = not self._is_cancel_known, True
            self._placing.notify_all()
        if is_first:
            self.set_running_or_notify_cancel()  # Only this wakes `wait` and `as_completed`.
            self._on_cancel(self)
        return True

    def conclude(self, ending: list[_Result] | BaseException) -> None:
        """Not for users."""
        with contextlib.suppress(concurrent.futures.InvalidStateError):  # It has just been cancelled.
            if isinstance(ending, BaseException):
                self.set_exception(ending)
            else:
                self._of_ranks = ending
                self.set_result(ending[0])
        with self._placing:
            self._placing.notify_all()
