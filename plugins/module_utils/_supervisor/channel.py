"""The connection between the leader and one follower: lines of JSON inside TLS, with heartbeats."""

from __future__ import annotations

import hmac
import json
import socket
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .loop import Loop
from .messages import Message

if TYPE_CHECKING:
    from .tls import Session

_LONGEST_MESSAGE = 1 << 21
# Before a peer has proved the key. There may be hundreds of those at once.
_LONGEST_GREETING = 1 << 15


def proof(key: str, role: str, nonce: str) -> str:
    return hmac.new(key.encode(), f"{role} {nonce}".encode(), "sha256").hexdigest()


def key_behind(offered: object, keys: list[str], role: str, nonce: str) -> str | None:
    """Find the key that a peer has proved to know."""
    if not isinstance(offered, str) or not offered.isascii():
        return None
    return next((key for key in keys if hmac.compare_digest(proof(key, role, nonce), offered)), None)


class Channel:
    def __init__(
        self,
        loop: Loop,
        connection: socket.socket,
        session: Session,
        on_message: Callable[[Any], None],
        on_loss: Callable[[bool], None],
    ) -> None:
        """`on_message` declares which messages it expects at this stage.

        `on_loss` is told whether the peer fell silent, as opposed to closing the connection.
        """
        self.on_message = on_message
        self.on_loss = on_loss
        self.is_open = True
        self._loop = loop
        self._connection = connection
        self._session = session
        self._incoming = bytearray()
        self._outgoing = bytearray()
        self._longest = _LONGEST_GREETING
        self._heard_at = time.monotonic()
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        loop.readers[connection.fileno()] = self._read
        self._queue(b"")

    @property
    def backlog(self) -> int:
        return len(self._outgoing)

    def keep_alive(self, silence: float, is_vouched_for: Callable[[], bool] = lambda: False) -> None:
        """From now on, send heartbeats and expect them. The peer has proved the key."""
        self._longest = _LONGEST_MESSAGE
        self._heard_at = time.monotonic()

        def is_silent() -> bool:
            return self.is_open and time.monotonic() - self._heard_at > silence

        def beat() -> None:
            if is_silent():
                if is_vouched_for():
                    self._heard_at = time.monotonic()
                self._read()  # The question may have taken long, or this process may itself have been stopped.
            if is_silent():
                self._lose(was_silent=True)
            self.send({"type": "beat"})

        self._loop.every(min(1.0, silence / 4), beat)

    def send(self, message: Message) -> None:
        if self.is_open:
            self._queue(json.dumps(message).encode() + b"\n")

    def _queue(self, text: bytes) -> None:
        self._outgoing += self._session.encrypt(text)
        if self._outgoing:
            self._loop.writers[self._connection.fileno()] = self._write

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._incoming = bytearray()
            self._outgoing.clear()
            self._loop.readers.pop(self._connection.fileno(), None)
            self._loop.writers.pop(self._connection.fileno(), None)
            self._connection.close()

    def _lose(self, was_silent: bool = False) -> None:
        self.close()
        self.on_loss(was_silent)

    def _write(self) -> None:
        try:
            del self._outgoing[: self._connection.send(self._outgoing)]
        except BlockingIOError:
            return
        except OSError:
            self._outgoing.clear()  # The reader reports the loss, after the peer's last words.
        if not self._outgoing:
            del self._loop.writers[self._connection.fileno()]

    def _read(self) -> None:
        try:
            data = self._connection.recv(1 << 18)
            text = self._session.decrypt(data)
            self._queue(b"")
        except BlockingIOError:
            return
        except OSError:
            data = text = b""
        self._heard_at = time.monotonic()
        *lines, self._incoming = (self._incoming + text).split(b"\n")
        for line in lines:
            message = _parse(line)
            if self.is_open and message is None:
                self._lose()
            elif self.is_open and message and message["type"] != "beat":
                self.on_message(message)
        if self.is_open and (not data or len(self._incoming) > self._longest):
            self._lose()


def _parse(line: bytearray) -> dict[str, Any] | None:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) and "type" in message else None
