"""A small event loop. Importing asyncio would double the start-up of every node."""

from __future__ import annotations

import heapq
import itertools
import os
import select
import signal
import time
from collections.abc import Callable
from typing import Any


class Loop:
    def __init__(self) -> None:
        self.readers: dict[int, Callable[[], None]] = {}
        self.writers: dict[int, Callable[[], None]] = {}
        self._timers: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._order = itertools.count()
        self._signal_handlers: dict[int, Callable[[], None]] = {}

    def after(self, delay: float, callback: Callable[..., None], *args: Any) -> None:
        heapq.heappush(self._timers, (time.monotonic() + delay, next(self._order), callback, args))

    def every(self, interval: float, callback: Callable[[], None]) -> None:
        def tick() -> None:
            self.after(interval, tick)
            callback()

        self.after(interval, tick)

    def on_signal(self, number: int, callback: Callable[[], None]) -> None:
        if not self._signal_handlers:
            self._signals, notify = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
            self.readers[self._signals] = self._handle_signals
        self._signal_handlers[number] = callback
        signal.signal(number, lambda *_: None)

    def run_until(self, is_over: Callable[[], bool]) -> None:
        while not is_over():
            self._poll()
            now = time.monotonic()
            while self._timers and self._timers[0][0] <= now:
                _, _, callback, args = heapq.heappop(self._timers)
                callback(*args)

    def _poll(self) -> None:
        poller = select.poll()
        for fd in {*self.readers, *self.writers}:
            reading = select.POLLIN if fd in self.readers else 0
            writing = select.POLLOUT if fd in self.writers else 0
            poller.register(fd, reading | writing)
        wait = min(1.0, max(0.0, self._timers[0][0] - time.monotonic())) if self._timers else 1.0
        for fd, events in poller.poll(wait * 1000):
            if events & ~select.POLLIN and fd in self.writers:
                self.writers[fd]()
            if events & ~select.POLLOUT and fd in self.readers:
                self.readers[fd]()

    def _handle_signals(self) -> None:
        for number in set(os.read(self._signals, 4096)) & set(self._signal_handlers):
            self._signal_handlers[number]()
