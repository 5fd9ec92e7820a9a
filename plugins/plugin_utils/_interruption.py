"""Clearing up when a task is interrupted. Ansible runs no `finally` then, and a driver's kill misses its workers."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from ..module_utils._machine import processes

_ABANDONED = signal.SIGUSR2
_SIGNALS = (signal.SIGINT, signal.SIGTERM, _ABANDONED)
_GRACE = 2
_TIMEOUT = 30  # For a target that no longer answers.


class _Interrupted(BaseException):
    pass


def abandon() -> NoReturn:
    """End this process, since nobody waits for its task any more."""
    signal.raise_signal(_ABANDONED)
    os._exit(1)


@contextlib.contextmanager
def clearing_up(clear_up: Callable[[], None], is_in_call: Callable[[], bool], driver: str | None) -> Iterator[None]:
    """Should Ansible be interrupted or go, stop what this worker has started, clear up and exit.

    A call that is under way on a target is left to end by itself, so that a submit is not cut in two.
    """
    is_interrupted = False

    def interrupt(_number: int, _frame: object) -> None:
        nonlocal is_interrupted
        if not is_interrupted:
            is_interrupted = True
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_TIMEOUT)
            if not is_in_call():
                _stop_children()
            raise _Interrupted

    handlers = {number: signal.signal(number, interrupt) for number in _SIGNALS}
    try:
        with _busy(driver), _watching(driver):
            try:
                yield
            finally:
                if is_interrupted:
                    clear_up()
    finally:
        if is_interrupted:
            os._exit(1)
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _stop_children() -> None:
    me = os.getpid()
    if not os.path.isdir("/proc/self"):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(me, signal.SIGTERM)
        return
    known = set(processes.descendants([me]))

    def find() -> list[int]:
        # The tree has those that left the group, as under `timeout`, and the group those whose parent has ended.
        known.update(pid for pid in processes.pids() if pid != me and processes.stat(pid)[2:3] == [b"%d" % me])
        known.update(processes.descendants(known))
        return [pid for pid in known if processes.stat(pid)]

    if known:  # An idle worker's group may hold a jump host's ssh, which other commands share.
        processes.end(find, _GRACE, 1)


@contextlib.contextmanager
def _busy(driver: str | None) -> Iterator[None]:
    """The driver does not return from an interruption while this lock is held."""
    with contextlib.ExitStack() as stack:
        if driver:
            with contextlib.suppress(OSError):
                fcntl.flock(stack.enter_context(Path(driver).with_name("busy").open("rb")), fcntl.LOCK_SH)
        yield


@contextlib.contextmanager
def _watching(driver: str | None) -> Iterator[None]:
    """A signal that reaches another thread does not wake the main one, so the watcher passes those on too."""
    parent, main = os.getppid(), threading.get_ident()
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    def watch() -> None:
        while True:
            numbers = os.read(reader, 64) if select.select([reader], [], [], 0.1)[0] else None
            if numbers == b"":
                return
            is_gone = os.getppid() != parent or (driver and not os.path.exists(driver))
            if is_gone or set(numbers or b"").intersection(_SIGNALS):
                signal.pthread_kill(main, _ABANDONED)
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
