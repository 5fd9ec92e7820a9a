"""Reading what a process writes, without ever blocking on it."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable

from .._store.logs import Masker
from .loop import Loop

_CHUNK = 65536
# A setup inherits one by its number, and scripts take the low numbers for themselves, as in `exec 9>lock`.
_LOWEST_INHERITED = 128
# The rest of a line usually follows at once; a prompt or a progress bar shows after this long.
_PARTIAL_LINE_WAIT = 0.3


def out_of_the_way(descriptor: int) -> int:
    """Move it to a high number, for a shell to inherit."""
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _LOWEST_INHERITED)
    os.close(descriptor)
    return moved


class Pipe:
    def __init__(self, loop: Loop, on_data: Callable[[bytes], None]) -> None:
        self._loop = loop
        self._on_data = on_data
        self._fd, write_end = os.pipe()
        self.write_end = out_of_the_way(write_end)
        os.set_blocking(self._fd, False)
        self.is_open = True
        self.set_paused(False)

    def set_paused(self, paused: bool) -> None:
        if self.is_open and paused:
            self._loop.readers.pop(self._fd, None)
        elif self.is_open:
            self._loop.readers[self._fd] = self._read

    def drain(self) -> None:
        # A background child may keep writing, so stop after the most that a pipe can hold.
        for _ in range(16):
            self._read()

    def _read(self) -> None:
        if not self.is_open:
            return
        try:
            data = os.read(self._fd, _CHUNK)
        except BlockingIOError:
            return
        if data:
            self._on_data(data)
        else:
            self.set_paused(True)
            self.is_open = False
            os.close(self._fd)


class Output:
    """One source's stdout and stderr, masked, and passed on in whole lines where it writes them."""

    def __init__(self, loop: Loop, secrets: list[str], deliver: Callable[[bytes], None]) -> None:
        self.pipe = Pipe(loop, self._take)
        self._loop = loop
        self._masker = Masker(secrets)
        self._deliver = deliver
        self._partial = b""
        self._flush_is_due = False

    def close(self) -> None:
        self.pipe.drain()
        self._partial += self._masker.feed(b"", last=True)
        self._flush()

    def _take(self, data: bytes) -> None:
        data = self._partial + self._masker.feed(data)
        cut = len(data) if len(data) - data.rfind(b"\n") > _CHUNK else data.rfind(b"\n") + 1
        self._partial = data[cut:]
        if cut:
            self._deliver(data[:cut])
        if self._partial and not self._flush_is_due:
            self._flush_is_due = True
            self._loop.after(_PARTIAL_LINE_WAIT, self._flush_if_still, self._partial)

    def _flush_if_still(self, seen: bytes) -> None:
        self._flush_is_due = False
        if self._partial.startswith(seen):
            self._flush()
        else:
            self._take(b"")

    def _flush(self) -> None:
        partial, self._partial = self._partial, b""
        if partial:
            self._deliver(partial)
