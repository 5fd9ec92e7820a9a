"""Clearing up when a playbook's task is interrupted. Ansible runs no `finally` then, and a kill misses its workers."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_TIMEOUT = 30  # For a target that no longer answers.


class _Interrupted(BaseException):
    pass


@contextlib.contextmanager
def clearing_up(clear_up: Callable[[], None]) -> Iterator[None]:
    """Should Ansible be interrupted or killed, unwind the task, clear up and exit."""
    is_interrupted = False

    def interrupt(_number: int, _frame: object) -> None:
        nonlocal is_interrupted
        if not is_interrupted:
            is_interrupted = True
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_TIMEOUT)
            raise _Interrupted

    handlers = {number: signal.signal(number, interrupt) for number in _SIGNALS}
    try:
        with _watching():
            yield
    finally:
        try:
            clear_up()
        finally:
            if is_interrupted:
                os._exit(1)
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _watching() -> Iterator[None]:
    """A signal that reaches another thread does not wake the main one, so the watcher passes those on too."""
    parent, main = os.getppid(), threading.get_ident()
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    def watch() -> None:
        while True:
            numbers = os.read(reader, 64) if select.select([reader], [], [], 0.1)[0] else None
            if numbers == b"":
                return
            if os.getppid() != parent or set(numbers or b"").intersection(_SIGNALS):
                signal.pthread_kill(main, signal.SIGTERM)
                return

    watcher = threading.Thread(target=watch, daemon=True)
    earlier = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    watcher.start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        os.close(writer)
        watcher.join()
        os.close(reader)
