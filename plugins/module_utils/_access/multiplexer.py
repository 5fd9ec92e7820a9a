"""Notes, and many flows of bytes, over one stream. The user's end and the job's each have one of these.

A flow's sender waits while too much is unacknowledged. So a reader that is slow holds up no other flow, and what
relays the stream needs only a small buffer.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import select
import socket
import threading
from collections.abc import Callable
from functools import partial

from .._runtime import frames
from .notes import Note

_NOTE, _DATA, _ACKNOWLEDGED, _UNWANTED = range(1, 5)  # Empty data ends a flow.
PIECE_SIZE = 1 << 16
_WINDOW = 1 << 20


class _Flow:
    def __init__(self) -> None:
        self.arrived: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.changed = threading.Condition()
        self.unacknowledged = 0
        self.is_unwanted = False
        self.on_unwanted: Callable[[], None] = lambda: None


class Multiplexer:
    def __init__(self, reading: int, writing: int) -> None:
        self.notes: queue.SimpleQueue[Note] = queue.SimpleQueue()
        self.is_closed = threading.Event()
        self._reading = reading
        self._writing = writing
        self._sending = threading.Lock()
        self._flows: dict[int, _Flow] = {}
        self._splitter = frames.Splitter()
        self._reader: threading.Thread | None = None

    def first_note(self) -> Note:
        """Before `start`, so that the caller can still fork safely."""
        while self.notes.empty():
            self._read()
        return self.notes.get()

    def start(self) -> None:
        def read_all() -> None:
            while not self.is_closed.is_set():
                self._read()

        self._reader = self._reader or in_thread(read_all)

    def tell(self, note: Note) -> None:
        self._send(0, _NOTE, payload=json.dumps(note).encode())

    def send_from(self, number: int, read: Callable[[], bytes], window: int = _WINDOW) -> None:
        """Until `read` gives nothing, or the other end wants no more."""
        flow = self._flow(number)
        with contextlib.suppress(OSError):
            while not flow.is_unwanted and (data := read()):
                self._send(number, _DATA, payload=data)
                with flow.changed:
                    flow.unacknowledged += len(data)
                    flow.changed.wait_for(lambda: flow.unacknowledged < window or flow.is_unwanted)
        self._send(number, _DATA)

    def receive_into(self, number: int, write: Callable[[bytes], object]) -> None:
        """Until the flow ends. Once `write` has failed, the rest is dropped."""
        arrived, is_wanted = self._flow(number).arrived, True
        while data := arrived.get():
            try:
                if is_wanted:
                    write(data)
                    self._send(number, _ACKNOWLEDGED, len(data))
            except OSError:
                is_wanted = False
                self._send(number, _UNWANTED)

    def carry(self, number: int, connection: socket.socket | None) -> None:
        """Both ways, until each has ended. None stands for a connection that could not be made."""
        if connection is None:
            self._send(number, _DATA)
            self._send(number, _UNWANTED)
            self.receive_into(number, lambda _: None)
        else:
            with connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._flow(number).on_unwanted = partial(_shut, connection, socket.SHUT_RD)
                sender = in_thread(self.send_from, number, partial(connection.recv, PIECE_SIZE))
                self.receive_into(number, connection.sendall)
                _shut(connection, socket.SHUT_WR)
                sender.join()
        del self._flows[number]

    def _flow(self, number: int) -> _Flow:
        flow = self._flows.setdefault(number, _Flow())
        if self.is_closed.is_set():
            _end(flow)
        return flow

    def _send(self, number: int, kind: int, count: int = 0, payload: bytes = b"") -> None:
        # A scheduler's launcher may hold output back until the end of a line.
        with self._sending, contextlib.suppress(OSError):  # The reader notices that the stream has gone.
            write_all(self._writing, frames.Frame(number, kind, count, payload).packed() + b"\n")

    def _read(self) -> None:
        data = b""
        with contextlib.suppress(OSError, frames.Garbled):
            piece = read_some(self._reading)
            for packed in self._splitter.feed(piece):
                self._take(frames.unpack(packed))
            data = piece
        if not data:
            self.is_closed.set()
            for flow in list(self._flows.values()):
                _end(flow)
            self.notes.put({"type": "closed"})

    def _take(self, frame: frames.Frame) -> None:
        if frame.kind == _NOTE:
            self.notes.put(json.loads(frame.payload))
        elif frame.kind == _DATA:
            self._flow(frame.request).arrived.put(frame.payload)
        elif flow := self._flows.get(frame.request):
            if frame.kind == _UNWANTED:
                _stop_sender(flow)
                return
            with flow.changed:
                flow.unacknowledged -= frame.part
                flow.changed.notify()


def _stop_sender(flow: _Flow) -> None:
    with flow.changed:
        flow.is_unwanted = True
        flow.changed.notify()
    flow.on_unwanted()


def _end(flow: _Flow) -> None:
    flow.arrived.put(b"")
    _stop_sender(flow)


def _shut(connection: socket.socket, how: int) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(how)


def in_thread(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def read_some(descriptor: int) -> bytes:
    """Whoever shares the descriptor may have made it non-blocking."""
    while True:
        try:
            return os.read(descriptor, PIECE_SIZE)
        except BlockingIOError:
            select.select([descriptor], [], [])


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
