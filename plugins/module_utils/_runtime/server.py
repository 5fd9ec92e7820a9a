"""The runtime's end of the pipe. It forks for each request, relays the replies, and ends with the pipe.

Operations need a process of their own: a submitter is known by its pid, and some of them fork or set the umask.
"""

from __future__ import annotations

import binascii
import contextlib
import gc
import os
import select
import signal
import socket
import sys
import tempfile
import time
from typing import IO, NoReturn, cast

from .._job.messages import Request, Runtime
from .._machine import login
from .._operations.batch import error_reply
from .._store.store import Store
from . import answering, frames
from .frames import BEAT_SECONDS, READY, RUNTIME_LINGERS, TEXT_PREFIX, Frame
from .streams import Streams

_MOST_UNSENT_BYTES = 1 << 20


class _Arriving:
    """One that is still arriving. Its files have no names, so they go with the last process that holds them."""

    def __init__(self, home: str | None) -> None:
        self.assembly = frames.Assembly()
        self.files: dict[int, IO[bytes]] = {}
        self.failure: OSError | None = None
        self._home = home

    def write(self, frame: Frame) -> None:
        if self.failure:
            return
        try:
            if frame.part not in self.files:
                self.files[frame.part] = tempfile.TemporaryFile(dir=self._folder_for_files())  # noqa: SIM115
            self.files[frame.part].write(frame.payload)
            self.files[frame.part].flush()
        except OSError as error:
            self.failure = error

    def _folder_for_files(self) -> str | None:
        """A snapshot has to fit on the store's disk anyway, while /tmp may be small."""
        store = Store(self._home).path
        return next((str(each) for each in (store, store.parent) if os.access(each, os.W_OK)), None)

    def message(self) -> Request:
        paths = {part: f"/dev/fd/{file.fileno()}" for part, file in self.files.items()}
        return cast(Request, self.assembly.message(paths))

    def close(self) -> None:
        for file in self.files.values():
            with contextlib.suppress(OSError):  # On a full disk, it tries its last write again.
                file.close()


class _Child:
    def __init__(self, request: int, pid: int, channel: socket.socket) -> None:
        self.request = request
        self.pid = pid
        self.channel = channel
        self.splitter = frames.Splitter()


class _Server:
    def __init__(self, runtime: Runtime, home: str | None, is_one_request: bool) -> None:
        self._runtime = runtime
        self._home = home
        self._is_one_request = is_one_request
        self._splitter = frames.Splitter()
        self._arriving: dict[int, _Arriving] = {}
        self._children: dict[int, _Child] = {}  # By the channel's file descriptor.
        self._streams = Streams(self._send)
        self._unsent = bytearray(READY)
        self._is_listening = True
        self._heard_at = self._beat_at = time.monotonic()

    def run(self) -> None:
        while self._is_needed():
            poll = select.poll()
            if self._is_listening:
                poll.register(0, select.POLLIN)
            if self._unsent:
                poll.register(1, select.POLLOUT)
            if len(self._unsent) < _MOST_UNSENT_BYTES:
                for descriptor in self._children:
                    poll.register(descriptor, select.POLLIN)
            self._streams.register(poll)
            for descriptor, _ in poll.poll(BEAT_SECONDS * 1000):
                if descriptor == 0:
                    self._listen()
                elif descriptor in self._children:
                    self._relay(self._children[descriptor])
            self._streams.relay()
            self._beat()
            self._flush()
            self._reap()

    def _is_needed(self) -> bool:
        if self._is_one_request:
            return bool(self._is_listening or self._children or self._unsent)
        return self._is_listening and time.monotonic() - self._heard_at < RUNTIME_LINGERS

    def _listen(self) -> None:
        try:
            data = os.read(0, frames.PIECE_SIZE)
        except BlockingIOError:
            return
        self._heard_at = time.monotonic()
        self._is_listening = bool(data)
        for packed in self._splitter.feed(data):
            self._take(frames.unpack(packed))

    def _take(self, frame: Frame) -> None:
        if frame.kind == frames.BEAT:
            return
        if frame.kind == frames.STREAM:
            self._streams.take(frame)
            return
        request = self._arriving.setdefault(frame.request, _Arriving(self._home))
        if frame.kind == frames.BYTES:
            request.assembly.add(frame)
        elif frame.kind == frames.FILE:
            request.write(frame)
        else:
            del self._arriving[frame.request]
            if frame.kind == frames.END:
                self._begin(frame.request, request)
            request.close()
            self._is_listening = not self._is_one_request

    def _begin(self, number: int, request: _Arriving) -> None:
        message = request.message()
        try:
            if request.failure:
                raise request.failure
            self._fork(number, {**message, "runtime": self._runtime})
        except OSError as error:
            for frame in frames.of_message(number, error_reply(error, message["host"])):
                self._send(frame.packed())

    def _fork(self, number: int, message: Request) -> None:
        answering.import_for(message)
        gc.freeze()  # Or the child's first collection would copy every page.
        ours, theirs = socket.socketpair()
        with theirs, self._streams.open(number) if message.get("has_stream") else contextlib.nullcontext() as stream:
            if stream:
                message["stream"] = stream.fileno()
            pid = os.fork()
            if not pid:
                ours.close()
                self._be_child(number, message, theirs)
        ours.setblocking(False)
        self._children[ours.fileno()] = _Child(number, pid, ours)

    def _be_child(self, number: int, message: Request, channel: socket.socket) -> NoReturn:
        try:
            os.setsid()  # The request runs to its end, whatever becomes of the pipe or its terminal.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            nothing = os.open(os.devnull, os.O_RDWR)
            for descriptor in range(3):
                os.dup2(nothing, descriptor)
            os.close(nothing)
            for other in self._arriving.values():
                other.close()
            for child in self._children.values():
                child.channel.close()
            self._streams.close_all()
            reply = answering.respond(message)
            learnt = login.exported()
            if learnt:
                channel.sendall(Frame(number, frames.LOGIN, 0, learnt).packed())
            for frame in frames.of_message(number, reply):
                channel.sendall(frame.packed())
        finally:
            os._exit(0)

    def _relay(self, child: _Child) -> None:
        try:
            data = child.channel.recv(2 * frames.PIECE_SIZE)
        except BlockingIOError:
            return
        has_replied = False
        for packed in child.splitter.feed(data):
            kind = frames.kind_of(packed)
            has_replied = kind == frames.END
            if kind == frames.LOGIN:
                login.remember(frames.unpack(packed).payload)
            else:
                self._send(packed)
        if not data:
            self._send(Frame(child.request, frames.ABORT).packed())
        if has_replied or not data:
            del self._children[child.channel.fileno()]
            child.channel.close()

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                for child in self._children.values():
                    if child.pid == pid:  # If it was killed, a fork of it may still hold the channel open.
                        with contextlib.suppress(OSError):
                            child.channel.shutdown(socket.SHUT_RD)

    def _beat(self) -> None:
        if not self._is_one_request and time.monotonic() - self._beat_at >= BEAT_SECONDS:
            self._beat_at = time.monotonic()
            self._send(Frame(0, frames.BEAT).packed())

    def _send(self, packed: bytes) -> None:
        self._unsent += TEXT_PREFIX + binascii.b2a_base64(packed) if self._is_one_request else packed

    def _flush(self) -> None:
        if self._unsent:
            with contextlib.suppress(BlockingIOError):
                del self._unsent[: os.write(1, self._unsent)]


def serve(runtime: Runtime, home: str | None, is_one_request: bool) -> NoReturn:
    if not is_one_request:  # A controller that is frozen must not keep this process in a write for ever.
        os.set_blocking(1, False)
    try:
        _Server(runtime, home, is_one_request).run()
    except (OSError, frames.Garbled) as error:
        sys.exit(f"jobyard's runtime has lost its pipe: {error!r}")
    os._exit(0)
