"""Taking turns at a jump host, which every login to a host behind it has to pass."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

# By default sshd begins to drop connections when ten are logging in.
_MOST_AT_ONCE = 8


class JumpHost:
    def __init__(self) -> None:
        self.refusal: str | None = None  # What it has said, if it has refused a login.
        self._changed = threading.Condition()
        self._crowd = 0  # Logins that are waiting or under way.
        self._under_way = 0
        self._limit = 1

    @contextlib.contextmanager
    def logging_in(self) -> Iterator[None]:
        """The first of each crowd goes alone, so that a refusal is one failed login and not one for each host."""
        with self._changed:
            self._crowd += 1
            self._changed.wait_for(lambda: self._under_way < self._limit)
            self._under_way += 1
        try:
            yield
        finally:
            with self._changed:
                self._crowd -= 1
                self._under_way -= 1
                self._limit = _MOST_AT_ONCE if self._crowd else 1
                self._changed.notify_all()


_KNOWN: dict[str, JumpHost] = {}


def jump_host(proxy: str) -> JumpHost:
    """The same for all hosts that have this ProxyJump or ProxyCommand."""
    return _KNOWN.setdefault(proxy, JumpHost())
