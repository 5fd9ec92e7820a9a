"""The limits that a job's request is held to under any scheduler: on its time, and on the size of an array."""

from __future__ import annotations

import math
import re

from ..._job.types import Spec
from ..._job.units import seconds
from ..base import Refused

MOST_TASKS = 100_000


def check_checkpoint(spec: Spec, limit: float, option: str, shown: str) -> None:
    """`limit` is in seconds, and infinite if the scheduler's `option` is not given."""
    if "checkpoint" not in spec:
        return
    if limit == math.inf and "time" not in spec:
        raise Refused(f"checkpoint: needs time, or {option}, the limit that it comes before.")
    if seconds(spec["checkpoint"]["before"]) >= limit:
        raise Refused(f"checkpoint.before: must be shorter than {option} ({shown}).")


def span_of(text: str) -> range:
    """The indices of 3, 1-15 or 1-15:2. Empty for anything else."""
    match = re.fullmatch(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?", text)
    return range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)) if match else range(0)
