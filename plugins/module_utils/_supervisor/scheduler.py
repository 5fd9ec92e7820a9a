"""What a supervisor asks of the scheduler that it runs under."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._machine import processes
from .._programs.variables import Layout


class TimeAccount(NamedTuple):
    limit: float  # In seconds, or infinite. The scheduler enforces it.
    ends_at: float  # On the monotonic clock.
    began_at: float  # The same, and later by as long as the job has been suspended.
    is_raised: bool  # The limit is higher than the job asked for, and then outranks its `time`.


class Handlers(NamedTuple):
    """Processes that handle a signal. Finding them takes a while, and sending it does not."""

    number_found: int
    send: Callable[[], None]


class Scheduler:
    """These are the answers where there is none, as on a plain host."""

    # Variables, as NAME=value, by which the job's processes outside the supervisor's tree are known, to measure them.
    marks: tuple[str, ...] = ()
    # How long its signal may take from one process of a node to the next, and from one node to the next.
    process_lag = 0.0
    node_lag = 0.0

    def is_job_running(self) -> bool:
        """If so, the scheduler vouches for its nodes, however long one of them has been silent."""
        return False

    def signals_process_group(self, number: int) -> bool:
        """Whether a signal that has just reached both of the leader's processes was sent to their group, not to all."""
        return False

    def time_account(self) -> TimeAccount | None:
        return None

    def is_about_to_preempt(self) -> bool:
        """For a scheduler that says so without a signal."""
        return False

    def rank_variables(self, layout: Layout, node: int, rank: int) -> dict[str, str]:
        return {}

    def signal_for_all(self) -> str | None:
        """One that the user has asked for, and that will reach each process of a rank, its shell too."""
        return None

    def adapted(self, environment: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """The environment for a process that may call the scheduler's launcher."""
        return environment

    def launchers(self, pids: list[int]) -> set[int]:
        """Those that stand for processes outside the tree, and would kill them or pass a signal on to them blindly."""
        return set()

    def launched_handlers(self, number: int) -> Handlers:
        return Handlers(0, lambda: None)

    def terminate(self, pids: list[int]) -> None:
        """Send TERM to these, and to what they have launched."""
        processes.terminate(pids)
