"""Reaching many hosts at once."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import partial
from typing import TypeVar

_T = TypeVar("_T")


def new_thread(work: Callable[..., object], *arguments: object) -> threading.Thread:
    """Nothing waits for it at exit, since it may be stuck behind a host that does not answer.

    It inherits this thread's context variables, in which Ansible keeps the current task.
    """
    context = contextvars.Context()
    for variable, value in contextvars.copy_context().items():
        # That is the stack of templates under way. Two threads must not share it, and Ansible makes a new one.
        if variable.name != "AnsibleAccessContext":
            context.run(variable.set, value)
    return threading.Thread(target=context.run, args=[work, *arguments], daemon=True)


def in_background(work: Callable[[], _T]) -> Future[_T]:
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    new_thread(run).start()
    return future


def on_each(hosts: Iterable[str], work: Callable[[str], _T]) -> dict[str, Future[_T]]:
    """Return when the work has ended on all, so that one host's error cuts short no other's."""
    futures = {host: in_background(partial(work, host)) for host in hosts}
    wait(futures.values())
    return futures
