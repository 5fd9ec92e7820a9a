"""Answering ssh's questions: with `ansible_password`, or by asking the user at the driver's terminal."""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import sys
import tempfile
import threading
import time
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol, Self

_PROGRAM = Path(__file__).with_name("askpass.sh")
_LONGEST_FOLDER = 70  # A socket's whole path must fit into about 100 bytes.


class User(Protocol):
    def ask(self, question: str, is_secret: bool) -> str | None:
        """None if there is no answer."""

    def notice(self, text: str) -> None: ...


# The session sets this for a call whose caller has a terminal.
USER: ContextVar[User | None] = ContextVar("user", default=None)


def can_ask() -> bool:
    return USER.get() is not None


class Askpass:
    """For the time of one login. Start ssh in a session of its own, with `environment` added to its variables."""

    def __init__(self, password: str | None = None, password_prompt: str | None = None) -> None:
        self.environment: dict[str, str] = {}
        self.unanswered: str | None = None  # A question that nobody could answer.
        self.is_password_refused = False
        self._password = password
        self._password_prompt = password_prompt or "assword"
        self._user = USER.get()
        self._answered: set[str] = set()
        self._asking: tuple[float, float | None] = (0.0, None)  # Seconds so far, and the start of an open question.
        self._cleanup = contextlib.ExitStack()

    @property
    def seconds_asking(self) -> float:
        """How long the user has taken, up to now. A deadline should not count that."""
        seconds, since = self._asking
        return seconds if since is None else seconds + time.monotonic() - since

    @property
    def has_ended_login(self) -> bool:
        return bool(self.unanswered) or self.is_password_refused

    def __enter__(self) -> Self:
        if self._password or self._user or not os.environ.get("SSH_ASKPASS"):  # The user's own may have a window.
            self._listen()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _listen(self) -> None:
        is_short = len(tempfile.gettempdirb()) < _LONGEST_FOLDER
        folder = tempfile.mkdtemp(prefix="ask-", dir=None if is_short else "/tmp")
        self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        path = os.path.join(folder, "socket")
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path)
        listener.listen()
        threading.Thread(target=self._serve, args=[listener], daemon=True).start()
        self._cleanup.callback(_stop_serving, path)
        self.environment = {
            "SSH_ASKPASS": str(_PROGRAM),
            "SSH_ASKPASS_REQUIRE": "force",
            "DISPLAY": os.environ.get("DISPLAY") or "-",  # Before 8.4, OpenSSH goes by this and the lack of a terminal.
            "__JOBYARD_ASKPASS_PYTHON": sys.executable,
            "__JOBYARD_ASKPASS_SOCKET": path,
        }

    def _serve(self, listener: socket.socket) -> None:
        with listener:
            while True:
                connection, _ = listener.accept()
                with connection, connection.makefile("rb") as stream, contextlib.suppress(OSError):
                    message = os.fsdecode(stream.read())
                    if not message:
                        return
                    kind, _, question = message.partition("\n")
                    answer = self._answer(kind, question)
                    if answer is not None:
                        connection.sendall(os.fsencode(answer) + b"\n")

    def _answer(self, kind: str, question: str) -> str | None:
        """None ends the login."""
        if kind == "none":  # Such as "Confirm user presence for key".
            if self._user:
                self._user.notice(question)
            return ""
        is_yes_or_no = kind == "confirm" or "(yes/no" in question or "Please type 'yes'" in question
        if self._password and self._password_prompt in question and not is_yes_or_no:
            if question in self._answered:
                self.is_password_refused = True
                return None
            self._answered.add(question)
            return self._password
        answer = self._ask_user(question, is_secret=not is_yes_or_no)
        if answer is not None:
            return answer
        if is_yes_or_no:
            return "no"
        if question.startswith("Enter passphrase"):  # ssh goes on to the next key.
            return ""
        self.unanswered = question.strip()
        return None

    def _ask_user(self, question: str, is_secret: bool) -> str | None:
        if not self._user:
            return None
        self._asking = (self.seconds_asking, time.monotonic())
        try:
            return self._user.ask(question, is_secret)
        finally:
            self._asking = (self.seconds_asking, None)


def _stop_serving(path: str) -> None:
    """An empty message ends the thread. Closing its socket would not wake it."""
    with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(OSError):
        connection.connect(path)
