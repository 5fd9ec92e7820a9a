"""Reading the numbers in a file that a job has written. Whatever the file holds, this costs little and never raises."""

from __future__ import annotations

import json
import math
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Dict, NamedTuple

from .._job.metrics import STEP_NAMES
from .._job.types import Curves, Metrics, MetricsReading
from .._job.words import some
from . import files
from .logs import Masker

_MOST_BYTES = 1 << 20  # Of an object, and of what is read of a longer file's lines.
_MOST_METRICS = 100
_LONGEST_NAME = 100
_MOST_CURVES = 20
_MOST_CORNERS = 200  # Of a curve.
_MARK_BYTES = 4096
_Object = Dict[str, object]


class Version(NamedTuple):
    """Tells whether a file has been written since, and whether only at its end."""

    inode: int
    size: int
    mtime_ns: int
    last_bytes: bytes


class _Problem(Exception):
    """Its text follows the file's name."""


def _opened(path: Path) -> BinaryIO:
    # Opening a named pipe would take the place of the reader that the job meant.
    if files.exists(path) and not stat.S_ISREG(path.stat().st_mode):
        raise _Problem("is not a regular file")
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def _bytes_before(file: BinaryIO, end: int) -> bytes:
    return os.pread(file.fileno(), min(end, _MARK_BYTES), max(0, end - _MARK_BYTES))


def _version(file: BinaryIO) -> Version:
    status = os.fstat(file.fileno())
    return Version(status.st_ino, status.st_size, status.st_mtime_ns, _bytes_before(file, status.st_size))


def version_of(path: Path) -> Version | None:
    try:
        with _opened(path) as file:
            return _version(file)
    except (OSError, _Problem):
        return None


def without_numbers(name: str, problem: str) -> MetricsReading:
    return {"file": name, "values": {}, "message": f"{name} {problem}"}


def mask_of(secrets: Iterable[str]) -> Callable[[str], str]:
    masker = Masker(secrets)
    return lambda name: masker.feed(name.encode(errors="replace"), last=True).decode(errors="replace")


def read(
    path: Path, name: str, before: Version | None = None, mask: Callable[[str], str] = str
) -> tuple[MetricsReading, Curves | None]:
    """What the file held at `before` is not the job's. `mask` hides secrets in the metrics' names."""
    try:
        with _opened(path) as file:
            now = _version(file)
            if now == before:
                stale = without_numbers(name, "was there before the job started, and the job has not written it")
                return {**stale, "is_unwritten": True}, None
            has_grown = before and before.size < now.size and _bytes_before(file, before.size) == before.last_bytes
            last, remark, curves = _content(file, before.size if before and has_grown else 0, now.size, mask)
    except FileNotFoundError:
        return {**without_numbers(name, "has not been written"), "is_unwritten": True}, None
    except OSError as error:
        return without_numbers(name, f"cannot be read ({error.strerror})"), None
    except _Problem as problem:
        return without_numbers(name, str(problem)), None
    values, remarks = _numbers(last, mask)
    said = "; ".join(filter(None, [remark, *remarks]))
    return {"file": name, "values": values, "message": said and f"in {name}, {said}"}, curves


def _object(text: bytes) -> _Object | None:
    try:
        found = json.loads(text.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _content(file: BinaryIO, start: int, size: int, mask: Callable[[str], str]) -> tuple[_Object, str, Curves | None]:
    """The object that counts, a remark on it, and the curves. The job's own lines begin at `start`."""
    head = file.read(_MOST_BYTES)
    whole = _object(head) if size <= _MOST_BYTES else None
    if whole is not None:
        return whole, "", None
    if not head.strip():
        raise _Problem("is empty")
    if _object(head.lstrip().partition(b"\n")[0]) is None:
        if size > _MOST_BYTES:
            raise _Problem(f"is larger than {_MOST_BYTES >> 20} MiB, which only a file of shorter JSON lines may be")
        raise _Problem("is half written, or holds neither a JSON object nor a JSON object on each line")
    file.seek(max(start, size - _MOST_BYTES))
    lines = [line for line in file.read(size - file.tell()).split(b"\n") if line.strip()]
    for skipped, line in enumerate(reversed(lines)):
        last = _object(line)
        if last is not None:
            remark = "the last line is half written or no JSON object, so an earlier one counts" if skipped else ""
            return last, remark, _curves(file, start, size, mask)
    raise _Problem("ends in no whole line that the job has written")


def _flattened(content: _Object) -> Iterator[tuple[str, object]]:
    """In the file's order, and without recursion, since it may be nested to any depth."""
    left = list(reversed(content.items()))
    while left:
        name, value = left.pop()
        if isinstance(value, dict):
            prefix = name[: 10 * _LONGEST_NAME]  # It is copied for each key.
            left += [(f"{prefix}.{key}", each) for key, each in reversed(value.items())]
        else:
            yield name, value


def _finite(value: float) -> bool:
    return abs(value) < 1e308 and not math.isnan(value)  # isfinite raises for a very long integer.


def _shown(name: str, mask: Callable[[str], str]) -> str:
    name = mask(name)[:_LONGEST_NAME]
    return name if name.isprintable() else "".join(each if each.isprintable() else " " for each in name)


def _numbers(content: _Object, mask: Callable[[str], str]) -> tuple[Metrics, list[str]]:
    """Also says what has been left out."""
    values: Metrics = {}
    infinite, others, remarks = [], [], []
    for key, value in _flattened(content):
        if len(values) == _MOST_METRICS:
            remarks.append(f"only the first {_MOST_METRICS} metrics are kept")
            break
        name = _shown(key, mask)
        if value is None:
            values[name] = None
        elif isinstance(value, bool) or not isinstance(value, (int, float)):
            others.append(name)
        elif _finite(value):
            values[name] = value
        else:
            values[name] = None  # JSON has no word for it.
            infinite.append(name)
    for names, what in ((infinite, "NaN or infinite"), (others, "left out, since only numbers are kept")):
        if names:
            remarks.append(f"{some(names)} {'are' if names[1:] else 'is'} {what}")
    return values, remarks or ([] if values else ["there is no number"])


def _numbered_lines(file: BinaryIO, start: int, size: int) -> list[tuple[int, bytes]]:
    """All of them, or of a long file some from all over it, whose numbers are then estimates."""
    file.seek(start)
    if size - start <= _MOST_BYTES:
        return list(enumerate(filter(bytes.strip, file.read(size - start).split(b"\n")), start=1))
    found: dict[int, bytes] = {}
    share = _MOST_BYTES // _MOST_CORNERS
    for index in range(_MOST_CORNERS + 1):
        offset = start + (size - start - share) * index // _MOST_CORNERS
        file.seek(offset)
        while file.tell() < offset + share and (line := file.readline(8 * share)):
            found[file.tell() - len(line) - start] = line  # One that is cut at either end is no object.
    whole = {offset: line for offset, line in sorted(found.items()) if _object(line) is not None}
    length = sum(map(len, whole.values())) / max(1, len(whole))
    return [(1 + round(offset / length), line) for offset, line in whole.items()]


def _curves(file: BinaryIO, start: int, size: int, mask: Callable[[str], str]) -> Curves | None:
    rows: list[tuple[int, dict[str, float]]] = []
    for number, line in _numbered_lines(file, start, size):
        pairs = _flattened(_object(line) or {})
        row = {name: value for name, value in pairs if isinstance(value, (int, float)) and not isinstance(value, bool)}
        if row:
            rows.append((number, row))
    step = next((name for name in STEP_NAMES if _counts_steps([row.get(name) for _, row in rows])), None)
    lines: dict[str, list[tuple[float, float]]] = {}
    for number, row in rows:
        for name, value in row.items():
            if name not in STEP_NAMES and _finite(value) and (name in lines or len(lines) < _MOST_CURVES):
                lines.setdefault(name, []).append((row[step] if step else number, value))
    thinned = {_shown(name, mask): _thinned(corners) for name, corners in lines.items()}
    return {"across": step or "line", "lines": thinned} if thinned else None


def _counts_steps(values: list[float | None]) -> bool:
    """Every line has it, it never falls, and it tells most lines apart."""
    steps = [value for value in values if value is not None and _finite(value)]
    return len(steps) == len(values) <= 2 * len(set(steps)) and steps == sorted(steps)


def _thinned(corners: list[tuple[float, float]]) -> list[tuple[float, float]]:
    if len(corners) <= _MOST_CORNERS:
        return corners
    return [corners[(len(corners) - 1) * index // (_MOST_CORNERS - 1)] for index in range(_MOST_CORNERS)]
