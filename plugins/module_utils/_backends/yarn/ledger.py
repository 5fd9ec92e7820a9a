"""A master's account of its attempts: a line of JSON for each write-once part of the store, and for live metrics.

It has few pieces, so that the target learns of any number of points in a few requests.
"""

from __future__ import annotations

import json
import re

from ..._job.typed import Declared, TypedDict
from ..._store import files, metrics
from ..._store.store import Run

_PARTS = re.compile(rf"claim|start|outcome|sample-[0-9]+|{metrics.LAST}|{metrics.CURVES}")


class _Entry(TypedDict):
    task: int | None
    attempt: int | None
    name: str
    content: Declared


def entry(part: Run, attempt: int | None, name: str, content: Declared) -> bytes:
    return json.dumps(_Entry(task=part.task, attempt=attempt, name=name, content=content)).encode() + b"\n"


def replay(run: Run, data: bytes) -> int:
    """Write the parts into a store, and return how many bytes were used: the last line may still be on its way."""
    whole_lines = data[: data.rfind(b"\n") + 1]
    for line in whole_lines.splitlines():
        each: _Entry = json.loads(line)
        part = run if each["task"] is None else run.one_task(int(each["task"]))
        holder = part if each["attempt"] is None else part.attempt(int(each["attempt"]))
        if each["name"] == metrics.LIVE:
            files.replace(holder.path / f"{metrics.LIVE}.json", each["content"])
        elif _PARTS.fullmatch(each["name"]) and not holder.has(each["name"]):
            holder.publish(each["name"], each["content"])
    return len(whole_lines)
