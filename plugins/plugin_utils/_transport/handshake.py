"""From a new process to a runtime that is ready: become's password, the loader, perhaps the runtime."""

from __future__ import annotations

import os
import threading
import time
from typing import NoReturn

from ...module_utils._job.errors import LoginRefused, NoConnection
from ...module_utils._runtime.frames import READY
from ...module_utils._runtime.loader import NEEDS_RUNTIME
from .askpass import Askpass
from .bootstrap import PYTHON_STARTED, Bootstrap
from .plugins import HostPlugins
from .process import Process, last_words

# A login script may be slow, and a first start compiles the runtime.
LONGEST_START = 120
_TICK = 0.1


class Ended(Exception):
    """The process has ended before the runtime was ready."""

    def __init__(self, status: int | None, output: bytes, errors: bytes) -> None:
        self.status = status
        self.output = output
        self.errors = errors


class Silent(Exception):
    """Nothing has moved for too long."""


class Handshake:
    def __init__(self, process: Process, plugins: HostPlugins, bootstrap: Bootstrap, closing: threading.Event) -> None:
        self._process = process
        self._plugins = plugins
        self._bootstrap = bootstrap
        self._closing = closing
        self._output = b""
        self._unsent = bytearray()
        self._password_sent_at: tuple[int, int] | None = None  # How long stdout and stderr were.

    def run(self, first_timeout: float, askpass: Askpass | None = None) -> bytes:
        """Return what the runtime has sent once ready. `first_timeout` is for a first sign of life."""
        answers = {PYTHON_STARTED: self._bootstrap.first_input, NEEDS_RUNTIME: self._bootstrap.runtime_input}
        moved_at = time.monotonic()
        while READY not in self._output:
            if self._closing.is_set():
                raise NoConnection(f"The connection to {self._plugins.host} was closed.")
            has_moved = self._exchange()
            now = time.monotonic() - (askpass.seconds_asking if askpass else 0)
            if has_moved:
                moved_at = now
            elif now - moved_at > (LONGEST_START if self._output else first_timeout):
                raise Silent
            if self._plugins.changes_user and PYTHON_STARTED in answers:
                self._attend_to_become()
            for sign in [sign for sign in answers if sign in self._output]:
                self._unsent += answers.pop(sign)()
        return self._output.partition(READY)[2]

    def _exchange(self) -> bool:
        written = 0
        if self._unsent:
            try:
                written = self._process.write(self._unsent, _TICK)
            except OSError:  # Its output will tell why.
                written = len(self._unsent)
            del self._unsent[:written]
        data = self._process.read(0 if self._unsent else _TICK)
        if data == b"":
            status = self._process.exit_status()
            if self._plugins.changes_user:
                self._attend_to_become()
            self._bootstrap.check_for_python(self._output.decode(errors="replace"))
            raise Ended(status, self._output, self._process.errors)
        self._output += data or b""
        return bool(data or written)

    def _attend_to_become(self) -> None:
        become = self._plugins.become
        if become.check_success(self._output):
            return
        output_start, errors_start = self._password_sent_at or (0, 0)
        lines = [*self._output[output_start:].splitlines(), *self._process.errors[errors_start:].splitlines()]
        lines = [line for line in lines if not line.startswith(b"debug")]
        is_asked = any(map(become.check_password_prompt, lines))
        if self._password_sent_at and (is_asked or any(map(become.check_incorrect_password, lines))):
            self._refuse("has refused the password. Check ansible_become_password.")
        password = self._plugins.become_password()
        if not password and (is_asked or any(map(become.check_missing_password, lines))):
            self._refuse("asks for a password. Set ansible_become_password.")
        if password and is_asked:
            self._password_sent_at = len(self._output), len(self._process.errors)
            self._unsent += os.fsencode(password) + b"\n"

    def _refuse(self, what_become_did: str) -> NoReturn:
        plugins = self._plugins
        plugins.become_refusal = f"On {plugins.host}, {plugins.become.name} {what_become_did}"
        raise LoginRefused(plugins.become_refusal)


def cause_of(ended: Ended) -> str:
    said = last_words(ended.errors, ended.output)
    return f"the command that starts Python exited with {ended.status}. {said}".strip()
