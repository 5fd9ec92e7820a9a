"""Bringing an allocation's nodes together. The first leads, and the others find it by its note in the store."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterable
from functools import partial

from ...._job.typed import TypedDict
from ...._job.types import Outcome
from ...._machine import network, processes
from ...._store import files
from ...._store.store import Attempt
from ...._supervisor import sentinel, tree
from ...._supervisor.follower import Follower
from ...._supervisor.keeper import Keeper
from ...._supervisor.membership import Membership
from .allocation import Allocation
from .dialect import batch_script

# The followers of a large gang would otherwise keep the file server busy.
_FOLLOWERS_WATCH_INTERVAL = 2


class _LeaderNote(TypedDict):
    attempt: int
    hosts: list[str]
    port: int
    listens_on: str


class Gang:
    def __init__(self, job: Allocation, attempt: Attempt) -> None:
        self._job = job
        self._attempt = attempt
        self._listener: socket.socket | None = None
        self._launchers: list[subprocess.Popen[bytes]] = []

    def gather(self, hosts: list[str]) -> Membership:
        job = self._job
        if len(hosts) == 1:
            return _membership(0, hosts)
        self._listener = network.listen(hosts[0], hosts)
        listens_on, port = self._listener.getsockname()[:2]
        _, start = job.place() or (0, str(self._attempt.number))
        note = _LeaderNote(attempt=self._attempt.number, hosts=hosts, port=port, listens_on=listens_on)
        job.run.publish(f"leader-{job.id}-{start}", note)
        environment = {name: value for name, value in os.environ.items() if name != sentinel.MARKER}
        for node, host in enumerate(hosts[1:], start=1):
            argv = job.command_on(host, ["/bin/sh", str(batch_script(job.run)), str(node), start])
            if argv:
                apart = partial(_set_apart, job)
                launcher = subprocess.Popen(argv, env=environment, stdin=subprocess.DEVNULL, preexec_fn=apart)  # noqa: PLW1509
                self._launchers.append(launcher)
        return _membership(0, hosts)._replace(listener=self._listener)

    def has_failed_to_start(self) -> bool:
        return any(launcher.poll() for launcher in self._launchers) and not self._attempt.has("start")

    def disband(self) -> None:
        if self._listener:
            self._listener.close()
        deadline = time.monotonic() + self._job.run.intent["site"]["timeouts"]["stop"] + 5
        for launcher in self._launchers:
            with contextlib.suppress(subprocess.TimeoutExpired):
                launcher.wait(max(0, deadline - time.monotonic()))
        if self._launchers:
            processes.end(tree.members, grace=2, timeout=5)


def follow(job: Allocation, node: int, start: str) -> None:
    run, keeper = job.run, Keeper(job.run, job.node)
    heed_signals(job, keeper)
    # The scheduler ends this process when the first node has gone.
    while not (note := run.read(f"leader-{job.id}-{start}", _LeaderNote)):
        if keeper.was_terminated or run.has("outcome"):
            return
        time.sleep(0.3)
    attempt = run.attempt(note["attempt"])
    membership = _membership(node, note["hosts"])
    membership = membership._replace(leader_port=note["port"], leader_listens_on=note["listens_on"])

    def watch() -> None:
        # The scheduler may have given up on the job, and the leader may be out of reach.
        if not keeper.was_terminated and "fence.json" in files.names_in(attempt.path):
            keeper.terminate()

    def take_part() -> tuple[Outcome, bool | None]:
        ignore(job.signals_to_ignore())
        return Follower(run, membership, lambda: None).follow()

    keeper.guard(take_part, watch, None, _FOLLOWERS_WATCH_INTERVAL)


def heed_signals(job: Allocation, keeper: Keeper) -> None:
    """However the scheduler says that the job is to end, the ranks get TERM and grace."""
    outer = os.getpid()

    def on_signal(number: int, _frame: object) -> None:
        job.signals_received.add(signal.Signals(number).name[3:])
        if os.getpid() == outer and number in job.stop_signals:
            job.was_told_to_stop = True
            keeper.terminate()

    for number in (*job.stop_signals, *job.other_signals):
        signal.signal(number, on_signal)


def ignore(numbers: Iterable[int]) -> None:
    """The programs that this process starts then ignore them too, unless they set a handler."""
    for number in numbers:
        signal.signal(number, signal.SIG_IGN)


def _set_apart(job: Allocation) -> None:
    """A launcher that dies of a signal for the job takes its node's ranks with it."""
    os.setsid()
    ignore({*job.stop_signals, *job.other_signals} - {signal.SIGTERM})


def _membership(node: int, hosts: list[str]) -> Membership:
    """Two slots of one machine are two nodes, and need two names."""
    names = [f"{host}/{number}" for number, host in enumerate(hosts)] if len(set(hosts)) < len(hosts) else hosts
    return Membership(node, names, hosts, shares_store=True)
