"""One host's share of a sweep: a supervisor for each point that it is given. It stands where a Node would."""

from __future__ import annotations

import json
import signal
import socket
import subprocess
from collections.abc import Callable
from functools import partial

from .._machine import processes
from .._store.store import Run
from . import tree
from .loop import Loop
from .messages import Order, Ports, RunPoint


class PointRunner:
    def __init__(self, loop: Loop, run: Run) -> None:
        self._run = run
        # The Popen objects are kept because a discarded one would reap its process behind our back.
        self._children: dict[int, tuple[subprocess.Popen[bytes], Callable[[int], None]]] = {}
        self._is_stopping = False
        loop.on_signal(signal.SIGCHLD, self._reap)

    @property
    def has_stopped(self) -> bool:
        return self._is_stopping and tree.is_empty()

    def obey(self, order: Order) -> None:
        if order["type"] == "point" and not self._is_stopping:
            self.start(order, None, lambda _: None)

    def start(self, order: RunPoint, listener: socket.socket | None, on_exit: Callable[[int], None]) -> int:
        intent, fds = self._run.intent, [listener.fileno()] if listener else []
        arguments = ["host-point", str(self._run.path), json.dumps(order), *map(str, fds)]
        child = subprocess.Popen(
            [intent["python"], "-IS", intent["runtime"], *arguments],
            pass_fds=fds,
            preexec_fn=partial(tree.signal_when_parent_dies, signal.SIGTERM),  # noqa: PLW1509 There are no threads.
        )
        self._children[child.pid] = child, on_exit
        return child.pid

    def stop(self) -> None:
        if not self._is_stopping:
            self._is_stopping = True
            processes.send(self._children, signal.SIGTERM)

    def set_paused(self, paused: bool) -> None:
        """The points have connections of their own, so nothing backs up here."""

    def greeting(self) -> Ports:
        return {}

    def _reap(self) -> None:
        for pid, exit_code, _ in tree.reap():
            if pid in self._children:
                child, on_exit = self._children.pop(pid)
                child.returncode = exit_code
                on_exit(exit_code)
