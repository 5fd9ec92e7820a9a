"""This process's terminal, or its stdin, stdout and stderr, joined to a command beside a job."""

import contextlib
import os
import signal
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from functools import partial

from ansible_collections.jobyard.core.plugins.module_utils._access import notes
from ansible_collections.jobyard.core.plugins.module_utils._access.multiplexer import (
    Multiplexer,
    in_thread,
    read_some,
    write_all,
)

from .._errors import Unreachable
from .._terminal import Terminal
from .end import UsersEnd


class ShellEnd(UsersEnd):
    def __init__(self, terminal: Terminal, command: Sequence[str]) -> None:
        super().__init__(terminal)
        self._command = list(command)
        # A terminal would mix a command's stderr into its stdout, and change its line ends.
        needed = (0, 1, 2) if command else (0, 1)
        self._has_terminal = all(map(os.isatty, needed)) and not _is_in_background()
        self._write_error: OSError | None = None

    def _wanted(self) -> notes.Note:
        window = _window() if self._has_terminal else None
        return {"type": "shell_wanted", "command": self._command, "window": window, "term": os.getenv("TERM", "dumb")}

    def _serve(self, job: Multiplexer, ready: notes.Ready) -> None:
        if sys.stderr.isatty():
            self._introduce(ready["remarks"])
        with self._raw(job) if self._has_terminal else contextlib.nullcontext():
            # In the background of its shell, a process that reads the terminal is stopped.
            in_thread(job.send_from, notes.INPUT, bytes if _is_in_background() else partial(read_some, 0))
            flows = [notes.OUTPUT] if self._has_terminal else [notes.OUTPUT, notes.ERRORS]
            receivers = [in_thread(job.receive_into, flow, partial(self._write, job, flow)) for flow in flows]
            while (note := job.notes.get())["type"] == "signalled":
                job.tell(_window())
            for receiver in () if self._write_error else receivers:
                receiver.join()
        if isinstance(self._write_error, BrokenPipeError):
            raise self._write_error
        if self._write_error:
            raise Unreachable(f"The command's output cannot be written: {self._write_error.strerror}.")
        if note["type"] == "job_ended":
            raise Unreachable(f"The shell was stopped on {self._host}, as happens when {self._title} ends.")
        if note["type"] == "exited":
            self.exit_code = note["exit_code"]

    def _introduce(self, remarks: list[str]) -> None:
        if not self._is_running:
            self._terminal.notice(f"{self._title} is not running. This is its folder on {self._host}.", "dim")
        elif not self._command:
            self._terminal.notice(f"Beside {self._title}, which is running on {self._host}.", "dim")
        for remark in remarks:
            self._terminal.notice(remark, "dim")

    def _write(self, job: Multiplexer, descriptor: int, data: bytes) -> None:
        try:
            write_all(descriptor, data)
        except OSError as error:
            self._write_error = error
            job.notes.put({"type": "closed"})
            raise

    @contextlib.contextmanager
    def _raw(self, job: Multiplexer) -> Iterator[None]:
        """Every key goes to the other terminal, Ctrl-C and Ctrl-Z too."""
        modes = termios.tcgetattr(0)
        signal.signal(signal.SIGWINCH, lambda number, _: job.notes.put({"type": "signalled", "number": number}))
        job.tell(_window())
        try:
            tty.setraw(0, termios.TCSADRAIN)
            yield
        finally:
            signal.signal(signal.SIGWINCH, signal.SIG_DFL)
            with contextlib.suppress(termios.error):  # The terminal has gone.
                termios.tcsetattr(0, termios.TCSADRAIN, modes)


def _window() -> notes.Window:
    rows, columns = termios.tcgetwinsize(0)
    return {"type": "window", "rows": rows, "columns": columns}


def _is_in_background() -> bool:
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:
        return False
