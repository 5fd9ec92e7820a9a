"""A supervisor's place in its gang, as the back end that started it describes it."""

from __future__ import annotations

import itertools
import socket
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._job.types import Outcome
from .reserved_gpus import ReservedGpus
from .scheduler import Scheduler


class Script(NamedTuple):
    """A batch script. It runs once, on the first node, and starts whatever else it needs by itself."""

    argv: list[str]
    has_own_stderr: bool


class Membership(NamedTuple):
    node: int  # Node 0 leads.
    hosts: list[str]
    addresses: list[str]
    listener: socket.socket | None = None  # The leader's, in a gang of several.
    leader_port: int = 0
    leader_listens_on: str | None = None  # The IP address that the leader has bound.
    master: str | None = None  # The address of a leader that has no ranks of its own. Node 0 then follows too.
    master_host: str | None = None  # Its name in messages, if it has one.
    procs: Sequence[int] = ()  # By node, where the nodes differ. Otherwise each has the job's `procs`.
    # With the leader. Then only node 0 fills JOB_DIR, and only the leader looks for a cancel.
    shares_store: bool = False
    mirrors_log: bool = False  # Copy stdout to file descriptor 1, and a script's own stderr to 3.
    script: Script | None = None
    gpus: ReservedGpus | None = None
    scheduler: Scheduler = Scheduler()
    keeper_pipe: int | None = None  # On which the keeper passes on a scheduler's signals, a byte each.
    step_pipe: int | None = None  # On which those arrive that it sends only to its steps, a number on each line.
    # For a leader in a thread, which no signal reaches: it is asked whether, and why, the attempt must end.
    interruption: Callable[[], Outcome | None] | None = None

    @property
    def members(self) -> list[str]:
        """The hosts that have a supervisor."""
        return self.hosts[:1] if self.script else self.hosts

    @property
    def leads(self) -> bool:
        return self.listener is not None if self.master else self.node == 0

    def ranks(self, procs: int) -> list[range]:
        """Each member's ranks, given the job's `procs`."""
        counts = self.procs or [procs] * len(self.members)
        return [range(end - count, end) for count, end in zip(counts, itertools.accumulate(counts))]

    def rank_hosts(self, procs: int) -> list[str]:
        return [host for host, ranks in zip(self.members, self.ranks(procs)) for _ in ranks]

    @property
    def leader_address(self) -> str:
        return self.master or self.addresses[0]

    @property
    def leader_host(self) -> str:
        return self.master_host or self.master or self.hosts[0]
