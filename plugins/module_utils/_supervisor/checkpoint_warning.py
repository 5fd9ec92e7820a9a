"""The checkpoint warning, in two steps. Ranks that meet in their handlers hang unless all get it at the same moment."""

from __future__ import annotations

import signal
from collections.abc import Callable

from .._job.words import some
from .journal import Journal
from .loop import Loop
from .messages import Order

# A node that stalls must not keep the warning from the others.
_TIMEOUT = 5


class CheckpointWarning:
    def __init__(
        self, loop: Loop, journal: Journal, order: Callable[[Order], None], hosts: list[str], name: str
    ) -> None:
        self._journal = journal
        self._order = order
        self._hosts = hosts
        self._name = name
        self._found: dict[int, int] = {}
        self._is_sent = False
        order({"type": "find_handlers", "number": signal.Signals[f"SIG{name}"]})
        loop.after(_TIMEOUT, self._send)

    def hear(self, node: int, number_found: int) -> None:
        self._found[node] = number_found
        if len(self._found) < len(self._hosts):
            return
        self._send()
        deaf = [host for node, host in enumerate(self._hosts) if not self._found[node]]
        if deaf:
            where = f" on {some(deaf)}" if len(deaf) < len(self._hosts) else ""
            line = f"No process{where} handles {self._name}, so the checkpoint warning went unheard.\n"
            self._journal.add("jobyard", line.encode())

    def _send(self) -> None:
        if not self._is_sent:
            self._is_sent = True
            self._order({"type": "warn"})
