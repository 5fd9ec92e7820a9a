"""An attempt as every other node follows it."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Callable
from typing import Literal, Protocol

from .._job import states
from .._job.typed import known
from .._job.types import Outcome
from .._machine import network
from .._store.store import Run
from . import signals
from .bench_node import node_class
from .channel import Channel, key_behind, proof
from .loop import Loop
from .membership import Membership
from .messages import Challenge, Order, Ports, Report, Result, Welcome

_MOST_BACKLOG = 1 << 22
_MOST_IDLE = 32767  # Seconds. Linux refuses more.


class Runner(Protocol):
    """What carries out the leader's orders. In an attempt that is a Node."""

    @property
    def has_stopped(self) -> bool: ...
    def greeting(self) -> Ports: ...
    def obey(self, order: Order) -> None: ...
    def set_paused(self, paused: bool) -> None: ...
    def stop(self) -> None: ...


class Follower:
    def __init__(
        self,
        run: Run,
        membership: Membership,
        on_start: Callable[[], None],
        runner: Callable[[Loop, Callable[[Report], None]], Runner] | None = None,
    ) -> None:
        self._run = run
        self._membership = membership
        self._on_start = on_start
        self._timeouts = run.intent["site"]["timeouts"]
        self._loop = Loop()
        signals.listen(self._loop, membership, self._terminated, self._pass_on, self._note_signal)
        self._node: Runner = (
            runner(self._loop, self._report) if runner else node_class(run)(self._loop, run, membership, self._report)
        )
        self._keys = run.gang_keys()
        self._nonce = os.urandom(16).hex()
        self._channel: Channel | None = None
        self._is_admitted = False
        self._result: tuple[Outcome, bool | None] | None = None

    def follow(self) -> tuple[Outcome, bool | None]:
        """Return the outcome and whether another attempt comes, or None for that if the leader could not say."""
        self._loop.every(0.25, self._tick)
        self._connect(time.monotonic() + self._timeouts["arrive"])
        self._loop.run_until(lambda: self._result is not None and self._node.has_stopped)
        return known(self._result)

    def _connect(self, deadline: float) -> None:
        from . import tls  # A job on one node would pay for the import.

        if self._result:
            return
        if not self._keys:
            self._abandon("the run has ended, and its key has gone", False)
            return
        address = self._membership.leader_address, self._membership.leader_port
        try:
            connection = network.connect(address[0], self._membership.leader_listens_on, address[1], timeout=3)
        except OSError as error:
            # The leader listens before any follower starts, so a refusal means that it has gone.
            if isinstance(error, ConnectionRefusedError) or time.monotonic() > deadline:
                self._abandon(
                    f"cannot reach {self._membership.leader_host} at {address[0]} port {address[1]}: {error}", False
                )
            else:
                self._loop.after(1, self._connect, deadline)
            return
        # A queued leader answers only in its turn, and until then only the kernel can notice its death.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, min(self._timeouts["silence"], _MOST_IDLE))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)
        self._channel = Channel(self._loop, connection, tls.client_session(self._keys[0]), self._greet, self._lose)

    def _greet(self, message: Challenge | Welcome) -> None:
        channel = known(self._channel)
        if message["type"] == "challenge":
            channel.send(
                {
                    "type": "hello",
                    "proof": proof(self._keys[0], "follower", message["nonce"]),
                    "node": self._membership.node,
                    "nonce": self._nonce,
                    **self._node.greeting(),
                }
            )
        elif message["type"] == "welcome" and key_behind(message["proof"], self._keys, "leader", self._nonce):
            self._is_admitted = True
            channel.on_message = self._obey
            channel.keep_alive(self._timeouts["silence"], self._membership.scheduler.is_job_running)
        else:
            self._abandon(f"the port on {self._membership.leader_host} belongs to another program", False)

    def _obey(self, order: Order | Result) -> None:
        if order["type"] == "result":
            self._conclude(order["outcome"], order["again"])
            return
        self._node.obey(order)
        if order["type"] == "go":  # A benchmark has many, and the first counts.
            self._on_start()

    def _report(self, report: Report) -> None:
        if report["type"] == "log" and self._membership.mirrors_log:
            with contextlib.suppress(OSError):  # The leader's log is the one that counts.
                os.write(1, report["data"].encode("latin-1"))
        if self._channel and self._is_admitted:
            self._channel.send(report)
            if self._channel.backlog > _MOST_BACKLOG:
                self._node.set_paused(True)

    def _tick(self) -> None:
        if self._channel and self._channel.backlog <= _MOST_BACKLOG:
            self._node.set_paused(False)
        if not self._membership.shares_store and self._run.is_cancelled():
            self._ask_to_stop("cancelled", states.cancelled())

    def _pass_on(self, number: int) -> None:
        self._node.obey({"type": "signal", "number": number, "way": "follower"})

    def _note_signal(self, number: int) -> None:
        self._node.obey({"type": "note_signal", "number": number})

    def _terminated(self) -> None:
        host = self._membership.hosts[self._membership.node]
        self._ask_to_stop("terminated", states.failed("lost", f"the supervisor on {host} was told to stop"))

    def _ask_to_stop(self, why: Literal["cancelled", "terminated"], outcome: Outcome) -> None:
        if self._is_admitted:
            self._report({"type": why})
            self._node.stop()
        else:
            self._conclude(outcome, False)

    def _lose(self, was_silent: bool) -> None:
        how = f"was silent for {self._timeouts['silence']}s" if was_silent else "has gone"
        if not self._is_admitted:
            how += ", or does not have this host's key"
        self._abandon(f"the leader on {self._membership.leader_host} {how}", None if self._is_admitted else False)

    def _abandon(self, message: str, again: bool | None) -> None:
        self._conclude(states.failed("lost", message, failed_host=self._membership.leader_host), again)

    def _conclude(self, outcome: Outcome, again: bool | None) -> None:
        self._result = self._result or (outcome, again)
        if self._channel:
            self._channel.close()
        self._node.stop()
