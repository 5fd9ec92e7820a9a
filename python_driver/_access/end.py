"""What a shell and a forwarded port have in common."""

import os
import socket

from ansible_collections.jobyard.core.plugins.module_utils._access.multiplexer import Multiplexer
from ansible_collections.jobyard.core.plugins.module_utils._access.notes import Note, Ready
from ansible_collections.jobyard.core.plugins.module_utils._store.logs import harmless

from .._client import Observer
from .._errors import InvalidJob
from .._terminal import Terminal


class UsersEnd(Observer):
    def __init__(self, terminal: Terminal) -> None:
        self.exit_code: int | None = None  # It stays None if the stream breaks off. The engine then says why.
        self._terminal = terminal

    def status(self, text: str) -> None:
        self._terminal.status(text)

    def question(self, text: str, is_secret: bool) -> None:
        self._terminal.question(text, is_secret)

    def stream(self, connection: socket.socket, title: str, host: str, is_running: bool) -> None:
        self._title, self._host, self._is_running = title, host, is_running
        self._terminal.status(f"Connecting to {host}")
        descriptor = os.dup(connection.fileno())  # It is never closed, since threads may use it until the exit.
        job = Multiplexer(descriptor, descriptor)
        job.tell(self._wanted())
        note = job.first_note()
        self._terminal.stop_status()
        try:
            if note["type"] == "ready":
                job.start()
                self._serve(job, note)
            elif note["type"] == "failed":
                raise InvalidJob(f"On {host}: {harmless(note['message'])}")
        finally:
            connection.shutdown(socket.SHUT_WR)

    def _wanted(self) -> Note:
        raise NotImplementedError

    def _serve(self, job: Multiplexer, ready: Ready) -> None:
        raise NotImplementedError
