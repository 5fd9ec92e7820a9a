"""Durations and sizes as people write them."""

from __future__ import annotations

import math
import re

_NUMBER = r"\d{1,18}(?:\.\d+)?"
_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_CLOCK = re.compile(r"(?:(\d{1,18})-)?(\d{1,18}):([0-5]\d):([0-5]\d)")
_PARTS = re.compile("".join(rf"(?:({_NUMBER}) *{unit} *)?" for unit in _SECONDS_IN))
_SIZE = re.compile(rf"({_NUMBER}) *([KMGT])(?:I?B?)")


def seconds(text: str) -> int:
    typed = text.strip().lower()
    if re.fullmatch(_NUMBER, typed):
        raise ValueError(f'"{text}" has no unit. Write 4h, 240m or 4:00:00.')
    if re.fullmatch(r"\d+:\d+", typed):
        raise ValueError(f'"{text}" could be hours or minutes. Write 1h30m or 1:30:00.')
    match = _CLOCK.fullmatch(typed) or _PARTS.fullmatch(typed)
    if not match:
        raise ValueError(f'"{text}" is not a duration. Write 20s, 90m, 1h30m, 4:00:00 or 2-00:00:00.')
    total = round(sum(float(part or 0) * scale for part, scale in zip(match.groups(), _SECONDS_IN.values())))
    if total < 1:
        raise ValueError(f'"{text}" is less than a second.')
    return total


def mebibytes(text: str) -> int:
    typed = text.strip().upper()
    if re.fullmatch(_NUMBER, typed):
        raise ValueError(f'"{text}" has no unit. Write 512M or 16G.')
    match = _SIZE.fullmatch(typed)
    if not match or not float(match[1]):
        raise ValueError(f'"{text}" is not a size. Write 512M, 16G or 1.5T.')
    return math.ceil(float(match[1]) * 1024.0 ** ("KMGT".index(match[2]) - 1))
