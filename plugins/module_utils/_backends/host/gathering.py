"""The leader's connections to all other hosts of a run, for what it settles with them outside an attempt."""

from __future__ import annotations

import socket
from collections.abc import Callable
from functools import partial

from ..._job import states
from ..._job.types import Gang, Outcome
from ..._store.store import Run
from ..._supervisor.channel import Channel
from ..._supervisor.gang_server import GangServer, dismiss, is_awaiting
from ..._supervisor.keeper import allow_files_for
from ..._supervisor.loop import Loop
from ..._supervisor.membership import Membership
from ..._supervisor.messages import Hello, Order, Report


def membership_of_all(gang: Gang, listener: socket.socket | None) -> Membership:
    """Each host has its place in the intent's gang, even a leader that is no node of the job."""
    return Membership(
        gang["node"],
        gang["hosts"],
        gang["addresses"],
        listener,
        gang.get("leader_port", 0),
        gang.get("leader_listens_on"),
        procs=gang.get("procs", ()),
    )


class Gathering:
    def __init__(
        self,
        loop: Loop,
        run: Run,
        membership: Membership,
        on_report: Callable[[int, Report], None],
        on_loss: Callable[[int], None],
        give_up: Callable[[Outcome], None],
    ) -> None:
        self._loop = loop
        self._run = run
        self._hosts = membership.hosts
        self._on_report = on_report
        self._on_loss = on_loss
        self._give_up = give_up
        self._server = membership.listener and GangServer(loop, run, membership.listener, self._admit)
        self._channels: dict[int, Channel] = {}
        self.greetings: dict[int, Hello] = {}
        allow_files_for(len(self._hosts))

    def begin(self, when_all_have_come: Callable[[], None]) -> None:
        self._when_all_have_come = when_all_have_come
        self._arrived()

    def send(self, node: int, order: Order) -> None:
        self._channels[node].send(order)

    def dismiss(self, outcome: Outcome, again: bool) -> None:
        if self._server:
            self._server.close()
        dismiss(self._loop, self._channels.values(), outcome, again)

    def loss(self, node: int, message: str) -> Outcome:
        """The message has {} for the host."""
        return states.failed("lost", message.format(self._hosts[node]), failed_host=self._hosts[node])

    def _admit(self, channel: Channel, hello: Hello) -> None:
        node = hello["node"]
        if node in self._channels or node not in range(1, len(self._hosts)):
            channel.close()
            return
        self._channels[node], self.greetings[node] = channel, hello
        channel.on_message = partial(self._hear, node)
        channel.on_loss = lambda _: self._on_loss(node)
        channel.keep_alive(self._run.intent["site"]["timeouts"]["silence"])
        self._arrived()

    def _arrived(self) -> None:
        if is_awaiting(self._loop, self._run, self._missing, self._give_up):
            return
        if self._server:
            self._server.close()
        self._when_all_have_come()

    def _missing(self) -> list[str]:
        return [host for node, host in enumerate(self._hosts) if node and node not in self._channels]

    def _hear(self, node: int, report: Report) -> None:
        if report["type"] == "cancelled":
            self._run.ask_to_stop(states.cancelled())
        elif report["type"] == "terminated":
            self._on_loss(node)
        else:
            self._on_report(node, report)
