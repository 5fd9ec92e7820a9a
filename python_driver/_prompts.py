"""Putting ssh's questions to the user."""

import getpass
import os
import threading

TERMINAL = "/dev/tty"
_asking = threading.Lock()


def has_terminal() -> bool:
    """Whether someone can be asked. A command in the background of its shell has to do without."""
    for descriptor in (0, 2):
        try:
            if os.tcgetpgrp(descriptor) == os.getpgrp():
                return True
        except OSError:
            continue
    return False


def ask(question: str, is_secret: bool) -> str | None:
    """Return the answer, or None after Ctrl-D."""
    with _asking:
        try:
            return getpass.getpass(question) if is_secret else _ask_openly(question)
        except (EOFError, OSError):
            return None


def _ask_openly(question: str) -> str | None:
    with open(TERMINAL, "r+b", buffering=0) as terminal:
        terminal.write(os.fsencode(question))
        line = terminal.readline()
    return os.fsdecode(line).rstrip("\n") if line else None
