"""Reaching many hosts at once."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import partial
from typing import TypeVar

_T = TypeVar("_T")


def in_background(work: Callable[[], _T]) -> Future[_T]:
    """Nothing waits for the thread at exit, since it may be stuck behind a host that does not answer."""
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    # Ansible's templating keeps its state in context variables.
    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return future


def on_each(hosts: Iterable[str], work: Callable[[str], _T]) -> dict[str, Future[_T]]:
    """Return when the work has ended on all, so that one host's error cuts short no other's."""
    futures = {host: in_background(partial(work, host)) for host in hosts}
    wait(futures.values())
    return futures
