"""The streams of the requests that have one: bytes that pass both ways, for as long as the request lasts.

Their two ends limit what is on its way, so the buffers here stay small.
"""

from __future__ import annotations

import contextlib
import select
import socket
from collections.abc import Callable

from . import frames
from .frames import Frame


class _Stream:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.unwritten = bytearray()
        self.is_ending = False  # The controller sends no more.


class Streams:
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._open: dict[int, _Stream] = {}  # By request.

    def open(self, request: int) -> socket.socket:
        """Returns the operation's end."""
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        self._open[request] = _Stream(ours)
        return theirs

    def take(self, frame: Frame) -> None:
        stream = self._open.get(frame.request)
        if stream:
            stream.unwritten += frame.payload
            stream.is_ending |= not frame.payload

    def register(self, poll: select.poll) -> None:
        for stream in self._open.values():
            poll.register(stream.connection, select.POLLIN | (select.POLLOUT if stream.unwritten else 0))

    def relay(self) -> None:
        for request, stream in list(self._open.items()):
            self._write(stream)
            self._read(request, stream)

    def _write(self, stream: _Stream) -> None:
        try:
            if stream.unwritten:
                del stream.unwritten[: stream.connection.send(stream.unwritten)]
            if stream.is_ending and not stream.unwritten:
                stream.connection.shutdown(socket.SHUT_WR)
        except BlockingIOError:
            return
        except OSError:
            stream.unwritten.clear()

    def _read(self, request: int, stream: _Stream) -> None:
        data = b""
        with contextlib.suppress(ConnectionError):
            try:
                data = stream.connection.recv(frames.PIECE_SIZE)
            except BlockingIOError:
                return
        if data:
            self._send(Frame(request, frames.STREAM, 0, data).packed())
        else:
            self._open.pop(request).connection.close()

    def close_all(self) -> None:
        """In a request's process, or the end of the server would not end them."""
        for stream in self._open.values():
            stream.connection.close()
