"""One pipe to a runtime, from its start to its end. It carries many requests at once, and has a thread that reads."""

from __future__ import annotations

import contextlib
import copy
import itertools
import queue
import socket
import threading
import time
from collections.abc import Callable
from typing import Protocol, cast

from ...module_utils._job.errors import ConnectionLost, JobError, NoConnection, Unreachable
from ...module_utils._job.messages import Reply, Request
from ...module_utils._job.typed import known
from ...module_utils._runtime import frames
from ...module_utils._runtime.frames import BEAT_SECONDS, RUNTIME_LINGERS, Frame
from .._engine.threads import new_thread
from .process import Process, last_words

_LONGEST_SILENCE = 8 * BEAT_SECONDS
# For a request without a deadline of its own. A submit may have a slow hook, or wait for a run that it replaces.
LONGEST_REQUEST = 3600
_TICK = 0.1


class Connector(Protocol):
    @property
    def seconds_asking(self) -> float:
        """How long the latest login has waited for the user's answers."""

    def connect(self, closing: threading.Event, suspects_master: bool) -> tuple[Process, bytes]:
        """Return a process whose runtime is ready, and what that has sent already."""


class _Awaited:
    def __init__(self) -> None:
        self.assembly = frames.Assembly()
        self.is_over = threading.Event()
        self.failure: Exception | None = None
        self.streamed: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # An empty piece follows the last.

    def end(self) -> None:
        self.is_over.set()
        self.streamed.put(b"")

    def result(self) -> Reply:
        if self.failure:
            raise copy.copy(self.failure)
        return cast(Reply, self.assembly.message({}))


class _Silence:
    """Since the runtime was last heard. The monotonic clock stands still while a laptop sleeps."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._began_on_the_wall = time.time()

    def verdict(self) -> str | None:
        """Why the pipe counts as lost, if it does. It may outlive a short sleep, so that is no reason."""
        if time.time() - self._began_on_the_wall > RUNTIME_LINGERS:
            return "this machine has been asleep"
        if time.monotonic() - self._began > _LONGEST_SILENCE:
            return f"it has been silent for {_LONGEST_SILENCE}s"
        return None


class Pipe:
    def __init__(self, host: str, connector: Connector, suspects_master: bool) -> None:
        """`suspects_master`: the last pipe fell silent, and a shared ssh master may be what is frozen."""
        self.failure: Exception | None = None  # Why it has ended.
        self.fell_silent = False
        self._host = host
        self._connector = connector
        self._suspects_master = suspects_master
        self._process: Process | None = None
        self._is_settled = threading.Event()  # It is connected, or never will be.
        self._closing = threading.Event()
        self._numbers = itertools.count(1)
        self._replies: dict[int, _Awaited] = {}
        self._sending = threading.Lock()
        self._unsent = bytearray()
        # The thread connects too, so that one request's deadline does not cut short a login that others wait for.
        self._thread = new_thread(self._run)
        self._thread.start()

    def request(
        self, message: Request, deadline: float | None, raise_if_abandoned: Callable[[], None] | None = None
    ) -> Reply:
        number, reply = next(self._numbers), _Awaited()
        self._replies[number] = reply
        try:
            deadline = self._wait_until_connected(deadline)
            self._send_message(number, message, deadline, raise_if_abandoned)
            if not reply.is_over.wait(LONGEST_REQUEST if deadline is None else max(0, deadline - time.monotonic())):
                raise self._too_late()
        finally:
            del self._replies[number]
        return reply.result()

    def converse(self, message: Request, peer: socket.socket) -> Reply:
        """A request whose stream is joined to `peer`. It has no deadline."""
        number, reply = next(self._numbers), _Awaited()
        self._replies[number] = reply
        sender = threading.Thread(target=self._send_stream, args=(number, peer), daemon=True)
        try:
            self._wait_until_connected(None)
            self._send_message(number, {**message, "has_stream": True}, None, None)
            sender.start()
            while data := reply.streamed.get():
                with contextlib.suppress(OSError):  # The sender tells the runtime that the peer has gone.
                    peer.sendall(data)
        finally:
            del self._replies[number]
            with contextlib.suppress(OSError):
                peer.shutdown(socket.SHUT_RDWR)
        sender.join()
        return reply.result()

    def _send_stream(self, number: int, peer: socket.socket) -> None:
        with contextlib.suppress(JobError):  # The pipe has ended, and the reply says why.
            with contextlib.suppress(OSError):
                while data := peer.recv(frames.PIECE_SIZE):
                    self._send(Frame(number, frames.STREAM, 0, data), None)
            self._send(Frame(number, frames.STREAM), None)

    def close(self) -> None:
        self._end(NoConnection(f"The connection to {self._host} was closed."))
        if self._process:
            self._process.stop()
        else:
            self._thread.join(2)  # It ends an ssh that is still logging in.

    def _wait_until_connected(self, deadline: float | None) -> float | None:
        """Return the deadline, put off by the time that the user has taken to answer ssh."""
        if deadline is None or self._is_settled.is_set():
            self._is_settled.wait()
            return deadline
        while not self._is_settled.wait(_TICK):
            if time.monotonic() > deadline + self._connector.seconds_asking:
                raise self._too_late()
        return deadline + self._connector.seconds_asking

    def _too_late(self) -> NoConnection:
        return NoConnection(f"{self._host} has not answered in time.")

    def _send_message(
        self, number: int, message: Request, deadline: float | None, raise_if_abandoned: Callable[[], None] | None
    ) -> None:
        try:
            for frame in frames.of_message(number, message):
                if raise_if_abandoned:
                    raise_if_abandoned()
                self._send(frame, deadline)
        except BaseException:
            if not self.failure:
                with self._sending:  # The next write takes it along.
                    self._unsent += Frame(number, frames.ABORT).packed()
            raise

    def _send(self, frame: Frame, deadline: float | None) -> None:
        """The lock is held for one write at a time, and a frame that a deadline cuts short is finished by the next."""
        packed: bytes | None = frame.packed()
        while True:
            if self.failure:
                raise copy.copy(self.failure)
            with self._sending:
                if packed and len(self._unsent) < frames.PIECE_SIZE:
                    self._unsent += packed
                    packed = None
                self._flush(_TICK)
                if not packed and not self._unsent:
                    return
            if deadline is not None and time.monotonic() > deadline:
                raise self._too_late()

    def _flush(self, timeout: float) -> None:
        try:
            del self._unsent[: known(self._process).write(self._unsent, timeout)]
        except OSError:  # The thread that reads finds out why.
            self._closing.wait(timeout)

    def _run(self) -> None:
        try:
            self._process, first = self._connector.connect(self._closing, self._suspects_master)
        except Exception as error:
            self._end(error)
            return
        try:
            self._is_settled.set()
            self._read(self._process, first)
        except frames.Garbled:
            self._end(self._lost("something else on the host has written into the connection"))
        finally:
            self._end(self._lost("its connection has failed"))
            self._process.close()

    def _read(self, process: Process, first: bytes) -> None:
        splitter, silence = frames.Splitter(), _Silence()
        data: bytes | None = first or None
        process.errors = b""  # A banner says nothing of why the pipe ends later.
        while not self._closing.is_set():
            if data:
                silence = _Silence()
                for packed in splitter.feed(data):
                    self._take(frames.unpack(packed))
            elif data == b"":
                process.exit_status()
                self._end(self._lost(last_words(process.errors) or "the connection was closed"))
                return
            elif cause := silence.verdict():
                self.fell_silent = True
                self._end(self._lost(cause))
                return
            data = process.read(1)

    def _take(self, frame: Frame) -> None:
        if frame.kind == frames.BEAT:
            self._beat()
            return
        reply = self._replies.get(frame.request)
        if reply is None:  # It has missed its deadline.
            return
        if frame.kind == frames.BYTES:
            reply.assembly.add(frame)
            return
        if frame.kind == frames.STREAM:
            reply.streamed.put(frame.payload)
            return
        if frame.kind == frames.ABORT:
            reply.failure = killed(self._host)
        reply.end()

    def _beat(self) -> None:
        if self._sending.acquire(blocking=False):  # Otherwise the runtime is hearing from us anyway.
            try:
                self._unsent += Frame(0, frames.BEAT).packed()
                self._flush(0)
            finally:
                self._sending.release()

    def _lost(self, cause: str) -> ConnectionLost:
        return ConnectionLost(f"{self._host} is unreachable: {cause}")

    def _end(self, failure: Exception) -> None:
        self.failure = self.failure or failure
        self._closing.set()
        self._is_settled.set()
        for reply in list(self._replies.values()):
            if not reply.is_over.is_set():
                reply.failure = self.failure
                reply.end()


def killed(host: str) -> JobError:
    return Unreachable(f"On {host}, the process that was to answer has been killed.")
