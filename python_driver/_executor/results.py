"""Turning what a call has left into its ranks' values, or into the exception for its future."""

import json
import linecache
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ansible_collections.jobyard.core.plugins.module_utils._job.messages import EndedCall
from ansible_collections.jobyard.core.plugins.module_utils._job.types import Record

from .._errors import CallFailed


class RemoteTraceback(Exception):
    """The cause of an exception that has come from the cluster, so that Python prints where it was raised."""


def ending_of(
    call: EndedCall, files: dict[int, Path], record: Record, refresh: Callable[[], Record]
) -> list[Any] | BaseException:
    """`files` is by rank. `refresh` gives the run's record as it is now."""

    def failure(what: str, traceback: str = "") -> CallFailed:
        error = CallFailed(
            f"A call of {record['name']} (run {record['run_number']}) {what}", refresh(), call.get("point")
        )
        error.__cause__ = RemoteTraceback(_with_sources(traceback)) if traceback else None
        return error

    status = call["status"]
    if status["state"] == "succeeded":
        if len(files) < (record["world_size"] or 1):
            return failure(f"has succeeded, but its result is gone. To run it again: jobyard remove {record['name']}")
        try:
            return [_value_in(files[rank]) for rank in sorted(files)]
        except Exception as error:
            error.add_note("This was raised on the script's machine, which could not load the function's result.")
            return error
    blamed = status.get("failed_rank")
    if status.get("reason") != "error" or blamed not in files:
        said = "".join(f"\n  {line}" for line in status.get("log_tail", ()))
        return failure(f"{status['state']} ({status.get('reason')}): {status['message']}{said}")
    # When one rank fails, the others lose their connection to it, and one of those may be the first to exit.
    first = min(files.values(), key=lambda path: _header_of(path)["time"])
    header = _header_of(first)
    if header["refusal"]:
        return failure(f"failed. {header['refusal']}", header["traceback"])
    try:
        raised: BaseException = _value_in(first)
    except Exception as error:
        return failure(f"has raised an exception that cannot be loaded here ({error!r}).", header["traceback"])
    raised.__cause__ = RemoteTraceback(_with_sources(header["traceback"]))
    return raised


def _with_sources(traceback: str) -> str:
    """A node does not have the script or the notebook, so it cannot quote their lines."""

    def quoted(frame: re.Match[str]) -> str:
        line = (
            linecache.getline(frame[1], int(frame[2])).strip()
            if frame[1] in linecache.cache or frame[1] == script
            else ""
        )
        return f"{frame[0]}    {line}\n" if line else frame[0]

    script = getattr(sys.modules["__main__"], "__file__", None)
    return "\n" + re.sub(r'^  File "(.+)", line ([0-9]+), in .*\n(?!    )', quoted, traceback, flags=re.MULTILINE)


def _header_of(path: Path) -> Any:
    with path.open("rb") as file:
        return json.loads(file.readline())


def _value_in(path: Path) -> Any:
    with path.open("rb") as file:
        file.readline()
        return pickle.load(file)
