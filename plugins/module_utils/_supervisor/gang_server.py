"""The leader's port. It lets in those who prove a key of the run, and tells others nothing."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Callable, Collection

from .._job import states
from .._job.types import Outcome
from .._job.words import some
from .._store.store import Run
from .channel import Channel, key_behind, proof
from .loop import Loop
from .messages import Hello

_TIMEOUT = 30
_MOST_STRANGERS = 256


class GangServer:
    def __init__(self, loop: Loop, run: Run, listener: socket.socket, admit: Callable[[Channel, Hello], None]) -> None:
        from . import tls  # A job on one node would pay for the import.

        self._server = tls.Server(run.gang_keys)
        self._loop = loop
        self._run = run
        self._listener = listener
        self._admit = admit
        self._strangers: list[Channel] = []
        listener.setblocking(False)
        loop.readers[listener.fileno()] = self._accept

    def close(self) -> None:
        """Accept no more. Whoever comes now waits in the kernel's queue for the next attempt."""
        self._loop.readers.pop(self._listener.fileno(), None)
        for stranger in list(self._strangers):
            self._dismiss(stranger)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        nonce = os.urandom(16).hex()

        def on_hello(hello: Hello) -> None:
            key = key_behind(hello.get("proof"), self._run.gang_keys(), "follower", nonce)
            if not key:
                self._dismiss(channel)
                return
            self._strangers.remove(channel)
            channel.send({"type": "welcome", "proof": proof(key, "leader", hello["nonce"])})
            self._admit(channel, hello)

        session = self._server.session()
        channel: Channel = Channel(self._loop, connection, session, on_hello, lambda _: self._dismiss(channel))
        channel.send({"type": "challenge", "nonce": nonce})
        self._strangers.append(channel)
        self._loop.after(_TIMEOUT, self._dismiss, channel)
        if len(self._strangers) > _MOST_STRANGERS + self._run.intent["nodes"]:
            self._dismiss(self._strangers[0])

    def _dismiss(self, channel: Channel) -> None:
        if channel in self._strangers:
            self._strangers.remove(channel)
            channel.close()


def is_awaiting(
    loop: Loop,
    run: Run,
    missing: Callable[[], list[str]],
    give_up: Callable[[Outcome], None],
    are_vouched_for: Callable[[], bool] = lambda: False,
) -> bool:
    """Whether hosts have yet to join. Call it at each arrival, which starts the time limit anew."""
    hosts, limit = missing(), run.intent["site"]["timeouts"]["arrive"]

    def check() -> None:
        if missing() != hosts:
            return
        if are_vouched_for():
            loop.after(limit, check)
        else:
            give_up(states.failed("lost", f"{some(hosts)} did not join within {limit}s", failed_host=hosts[0]))

    if hosts:
        run.note_waiting(f"waiting for {some(hosts)} to join")
        loop.after(limit, check)
    return bool(hosts)


def dismiss(loop: Loop, channels: Collection[Channel], outcome: Outcome, again: bool) -> None:
    for channel in channels:
        channel.send({"type": "result", "outcome": outcome, "again": again})
    # Followers close first: closing on their unread heartbeats would reset the connection and lose the result.
    deadline = time.monotonic() + 5
    loop.run_until(lambda: time.monotonic() > deadline or not any(channel.is_open for channel in channels))
    for channel in channels:
        channel.close()
