"""Durations and sizes, as users and schedulers write them."""

import math
import re
from fractions import Fraction

from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.qsub.options import limit_in
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm import options
from ansible_collections.jobyard.core.plugins.module_utils._job import units

from . import Target, as_text

TARGET = Target()
SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def read(parse, text):
    """None if it is refused. Python's own ValueErrors do not pass for that."""
    try:
        return parse(text)
    except ValueError as error:
        assert str(error).startswith(f'"{text}" '), error
        return None


def amounts(text):
    """Each number without a float's error, and the letter after it."""
    return [(Fraction(number[:400]), unit) for number, unit in re.findall(r"([\d.]+) *(.)", text.lower())]


def is_near(ours, exact, within):
    return abs(ours - exact) <= within + exact / 10**12


@TARGET.parser("20s", "1h30m", " 1.5 H ", "1d2h3m4s", "4:00:00", "2-00:00:00")
def duration(data):
    text = as_text(data)
    seconds = read(units.seconds, text)
    if seconds is None:
        return
    assert type(seconds) is int and seconds >= 1
    if ":" not in text:
        assert is_near(seconds, sum(number * SECONDS_IN[unit] for number, unit in amounts(text)), within=0.5)
    asked = options.effective({"name": "job", "time": text}, {}, {})["time"]
    assert (options.minutes(asked) or math.inf) * 60 >= seconds, "Slurm would stop the job early"


@TARGET.parser("512M", "1.5T", "16 GiB", "16gb", "2Gi", "0.001K")
def size(data):
    text = as_text(data)
    mebibytes = read(units.mebibytes, text)
    if mebibytes is None:
        return
    assert type(mebibytes) is int and mebibytes >= 1
    [(number, unit)] = amounts(text)
    assert is_near(mebibytes, number * 1024 ** "kmgt".index(unit) / 1024 + Fraction(1, 2), within=0.5)


@TARGET.parser("90", "90:30", "4:00:00", "2-12", "2-12:30", "2-12:30:15", "UNLIMITED")
def slurms_time(data):
    minutes = options.minutes(as_text(data))
    if minutes is not None:
        assert 0 <= minutes < math.inf
        assert (minutes > 0) == bool(re.search(b"[1-9]", data))


@TARGET.parser("90", "1:02:03", "2::", "::30", "INFINITY")
def qsubs_time(data):
    seconds = float(limit_in(as_text(data)))
    assert seconds >= 0
    if seconds < 10**9:
        assert limit_in(f"{seconds // 3600:.0f}::{seconds % 3600:.0f}") == seconds
