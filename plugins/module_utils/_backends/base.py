"""What a back end does. Identity, retries, records and logs are not its business."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from .._job.errors import InvalidJob, Unreachable
from .._job.store import Run


class Refused(InvalidJob):
    """The request was turned down, and would be again."""


class Unavailable(Unreachable):
    """Surely nothing was accepted."""


class Backend(ABC):
    @abstractmethod
    def request(self, run: Run) -> dict[str, Any]:
        """Describe what a submit would send, without sending it."""

    @abstractmethod
    def submit(self, run: Run) -> dict[str, Any]:
        """Start the run's supervisor, and return a receipt that holds `native_id`."""

    @abstractmethod
    def find(self, run: Run) -> dict[str, Any] | None:
        """Look for a submission by the run's key, and return its receipt."""

    @abstractmethod
    def poll(self, runs: list[Run]) -> list[dict[str, Any] | None]:
        """For runs that have a receipt and no outcome, say what their files cannot.

        That is an outcome for one that has surely stopped, a state and a message, or None if there is nothing to add.
        """

    @abstractmethod
    def cancel(self, run: Run, force: bool) -> None:
        """Hasten the end of a run that has its cancel marker."""
