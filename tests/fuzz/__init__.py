"""A fuzz target is a module that has a `TARGET`. Its parsers run in this process, and reach no socket or command."""

import contextlib
import time
import zlib

NAMES = ("directives", "replies", "hadoop", "units", "channel")
_STRETCH_ONE_IN = 256
_STRETCH_BYTES = 1 << 16
_MOST_CPU_SECONDS = 5


class Impossible(Exception):
    """No parser is ever given such an input."""


class Target:
    """An input's first byte chooses the parser."""

    def __init__(self):
        self.parsers = []

    def parser(self, *seeds, refusal=()):
        """Add a function that reads bytes, and asserts what must then hold. It may raise nothing but `refusal`."""

        def add(read):
            self.parsers.append((read, [seed.encode() if isinstance(seed, str) else seed for seed in seeds], refusal))
            return read

        return add

    def seeds(self):
        return [bytes([index]) + seed for index, (_, seeds, _) in enumerate(self.parsers) for seed in seeds]

    def check(self, data):
        if len(data) < 2:
            return
        read, _, refusal = self.parsers[data[0] % len(self.parsers)]
        for given in _with_stretched(data[1:]):
            began = time.process_time()
            with contextlib.suppress(Impossible, refusal):
                read(given)
            spent = time.process_time() - began
            assert spent < _MOST_CPU_SECONDS, f"{read.__name__} took {spent:.0f}s for {len(given)} bytes"


def _with_stretched(data):
    """Short inputs hide backtracking, so some come again with a piece repeated. The input alone decides which."""
    yield data
    choice, rest = divmod(zlib.crc32(data), _STRETCH_ONE_IN)
    if not rest:
        scale, start = divmod(choice, len(data))
        piece = data[start : start + 2 ** (scale % 6)]
        yield data[:start] + piece * (_STRETCH_BYTES // len(piece)) + data[start:]


def as_text(data):
    return data.decode(errors="replace")
