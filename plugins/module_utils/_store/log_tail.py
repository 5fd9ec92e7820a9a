"""Where a log's last lines begin. It is read from its end, so its size does not matter."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from .._job.messages import Tail
from .logs import is_of_rank

_OPENING = re.compile(rb"\n([^|+ \n]+)([|+]) ")
_FIRST_BYTES = 1 << 16


class Beginning(NamedTuple):
    offset: int
    is_short: bool  # The search was given up before it had found all the lines.


def beginning_of(tail: Tail, size: int, read: Callable[[int, int], bytes]) -> Beginning:
    """`read` takes an offset and a size, and leaves out an entry that is unfinished."""
    span = min(_FIRST_BYTES, tail["most_bytes"])
    while True:
        start = max(0, size - span)
        # An entry is known by the line end before it.
        before, data = (start, read(start, size - start)) if start else (-1, b"\n" + read(0, size))
        starts = _line_starts(data, tail)
        # The first may only go on with a line that began earlier, so it counts only at the log's beginning.
        is_found = bool(data) and len(starts) > tail["lines"]
        if is_found or not start or span >= tail["most_bytes"]:
            wanted = list(starts)[1:] if is_found else list(starts)
            offset = before + (wanted[0] if wanted else len(data))
            return Beginning(offset, is_short=bool(start and tail["lines"] and not is_found))
        span = min(4 * span, tail["most_bytes"])


def _line_starts(data: bytes, tail: Tail) -> deque[int]:
    """Of the last lines as they are shown, where one source's output ends the line that another has left open."""
    starts: deque[int] = deque(maxlen=tail["lines"] + 1)
    unfinished = None
    for entry in _OPENING.finditer(data):
        source = entry[1].decode(errors="replace")
        if is_of_rank(source, tail["rank"]):
            if source != unfinished:
                starts.append(entry.start() + 1)
            unfinished = source if entry[2] == b"+" else None
    return starts
