"""The driver's end of a session: calls go to a playbook that stays open, and their events come back."""

import atexit
import contextlib
import os
import socket
import threading
import weakref
from collections.abc import Generator, Iterator, Mapping

from ansible_collections.jobyard.core.plugins.plugin_utils._transport import session_protocol as protocol
from ansible_collections.jobyard.core.plugins.plugin_utils._transport.session_protocol import Message

from . import _prompts
from ._ansible import Playbook, Settings
from ._errors import Unreachable

_playbooks: weakref.WeakSet[Playbook] = weakref.WeakSet()
_channels: weakref.WeakSet["Channel"] = weakref.WeakSet()
_connections: weakref.WeakSet[socket.socket] = weakref.WeakSet()


class Channel:
    """While it is open, all calls share one playbook. Otherwise each has its own. Any thread may call."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._is_open = False
        self._playbook: Playbook | None = None
        self._lock = threading.Lock()
        _channels.add(self)

    def __reduce__(self) -> tuple[type["Channel"], tuple[Settings]]:
        """A copy is closed, so that a Job can go to another process."""
        return Channel, (self.settings,)

    def __del__(self) -> None:
        if self._playbook:
            self._playbook.stop()

    def open(self) -> None:
        """Start the playbook, and do not wait for it."""
        self._is_open = True
        self._shared_playbook()

    def wait_until_ready(self) -> None:
        playbook = self._shared_playbook()
        if playbook:
            playbook.wait_until_ready()

    def close(self) -> None:
        """Calls that are under way raise Unreachable."""
        with self._lock:
            self._is_open = False
            playbook, self._playbook = self._playbook, None
        if playbook:
            playbook.close()

    def call(self, request: Mapping[str, object], log_is_on_terminal: bool = False) -> Generator[Message, None, None]:
        """Yield the call's events as they come. Closing this abandons the call.

        A `question` is put to the user right after it has been yielded, so that the screen can be cleared for it.
        """
        with self._connected() as (playbook, connection):
            _connections.add(connection)
            context = {"environment": _changes(playbook.environment), "has_terminal": _prompts.has_terminal()}
            try:
                protocol.send(
                    connection, "call", {"request": request, "log_is_on_terminal": log_is_on_terminal, **context}
                )
                while (event := protocol.receive(connection)).kind != "done":
                    if event.kind == "stream":
                        with protocol.send_stream(connection) as stream:
                            yield Message(event.kind, {**event.details, "connection": stream})
                        continue
                    yield event
                    if event.kind == "question":
                        answer = _prompts.ask(event.details["text"], event.details["is_secret"])
                        protocol.send(connection, "answer", {"text": answer})
            except ConnectionError:
                if playbook.is_stopped and not self._is_open:
                    raise Unreachable("The session was closed during this call.") from None
                raise playbook.failure() from None

    @contextlib.contextmanager
    def _connected(self) -> Iterator[tuple[Playbook, socket.socket]]:
        with contextlib.ExitStack() as stack:
            for _ in range(2):  # The playbook may have only just died. It has not seen the request then.
                playbook = self._shared_playbook() or stack.enter_context(contextlib.closing(_start(self.settings)))
                playbook.wait_until_ready()
                connection = playbook.connect()
                if connection:
                    yield playbook, stack.enter_context(connection)
                    return
                playbook.close()
            raise playbook.failure()

    def _shared_playbook(self) -> Playbook | None:
        """None if the channel is closed. A playbook that has died is started again."""
        with self._lock:
            if self._playbook and (self._playbook.has_ended or self._playbook.is_stopped):
                self._playbook.close()
                self._playbook = None
            if self._is_open and not self._playbook:
                self._playbook = _start(self.settings)
            return self._playbook

    def forget_playbook(self) -> None:
        """In a forked child, which starts one of its own if it makes a call."""
        self._playbook = None
        self._lock = threading.Lock()


def _start(settings: Settings) -> Playbook:
    playbook = Playbook(settings)
    _playbooks.add(playbook)
    return playbook


def _changes(first: Mapping[str, str]) -> dict[str, str | None]:
    """How this process's variables differ from those that Ansible was started with."""
    now = dict(os.environ)
    return dict.fromkeys(first.keys() - now.keys()) | dict(now.items() - first.items())


@atexit.register
def _close_all() -> None:
    for playbook in list(_playbooks):
        playbook.close()


def _leave_all_to_the_parent() -> None:
    for playbook in _playbooks:
        playbook.disown()
    _playbooks.clear()
    for connection in _connections:
        connection.close()
    for channel in _channels:
        channel.forget_playbook()


os.register_at_fork(after_in_child=_leave_all_to_the_parent)
