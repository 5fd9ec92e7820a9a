"""All that a scheduler has to say for itself on a job's nodes."""

from __future__ import annotations

import math
import signal
import time
from abc import abstractmethod

from ...._job.types import Outcome
from ...._store.store import Run
from ...._supervisor.membership import Script
from ..this_job import ThisJob
from .backend import StandardBackend
from .dialect import StandardDialect


class Allocation(ThisJob):
    backend: type[StandardBackend]
    commands: StandardDialect
    stop_signals: tuple[signal.Signals, ...] = (signal.SIGTERM,)  # By which it announces a job's end.
    other_signals: tuple[signal.Signals, ...] = ()  # Those that it sends for something else.
    requeue_code: int | None = None  # The exit code on which it starts a job again.
    reserved_codes: tuple[int, ...] = ()  # Further ones that mean something to it.
    kill_wait: float = 0  # The seconds that it surely leaves between its signal and its KILL.

    def __init__(self, run: Run, number: str, node: str) -> None:
        """`number` is the job's, or its array's. The submit's environment has been restored by now."""
        self.run = run
        self.number = number
        self.node = node
        self.id = self.raw_id = number if run.task is None else f"{number}_{run.slot}"
        claims = (attempt.read("claim") or {} for attempt in run.attempts())
        self.restarts = sum(claim.get("job_id") == self.id for claim in claims)
        self.commands = self.backend.dialect(run.intent["site"], run.intent["spec"].get("secrets", ()))
        self.was_told_to_stop = False
        self.signals_received: set[str] = set()  # By name, as in USR1.
        self.is_to_be_requeued = False
        self.began_at = time.monotonic()  # When the scheduler started the job.

    @classmethod
    @abstractmethod
    def here(cls, run: Run) -> Allocation:
        """Read the job's `number` and this `node` from the scheduler's variables."""

    @classmethod
    @abstractmethod
    def slot(cls) -> int | None:
        """The job's index in its array, if it is in one."""

    @abstractmethod
    def mark(self) -> str:
        """A variable, as NAME=value, that a job which is submitted from this one has with another value."""

    @abstractmethod
    def hosts(self) -> list[str]:
        """Each node's host, this one first. Only the first node asks."""

    @abstractmethod
    def why_stopped(self) -> Outcome | None:
        """Why the scheduler is ending the job. None if it is not known to be."""

    # For the other nodes, a scheduler has a command that leads there, or starts the batch script on each itself.

    def command_on(self, host: str, argv: list[str]) -> list[str] | None:
        """The command line that runs `argv` on another of the job's hosts."""
        return None

    def place(self) -> tuple[int, str] | None:
        """Without `command_on`: this node's number, and a word that all nodes of this start of the job agree on."""
        return None

    def signals_to_ignore(self) -> list[signal.Signals]:
        """Those that the scheduler sends to all the job's processes, and that the program has not asked for."""
        return []

    def time_limit(self) -> float:
        """In seconds from `began_at`. Ask the scheduler, since a queue or the site may have set it."""
        return math.inf

    def script(self) -> Script:
        """With `runs_scripts`: how the user's script is started."""
        raise NotImplementedError

    def requeue(self) -> bool:
        self.is_to_be_requeued = self.requeue_code is not None and not self.was_told_to_stop
        return self.is_to_be_requeued
