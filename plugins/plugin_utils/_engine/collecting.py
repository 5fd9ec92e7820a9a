"""One round of the executor's poll: cancel what it no longer wants, wait for calls to end, and bring their results."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from ...module_utils._backends.registry import BACKENDS
from ...module_utils._job.errors import InvalidJob, LoginRefused
from ...module_utils._job.messages import (
    AWAIT_CALLS,
    CANCEL_CALLS,
    RESULT_FILES,
    AwaitCallsRequest,
    CallsOfRun,
    CancelCallsRequest,
    EndedCall,
    ResultFilesRequest,
)
from .copying import contents_of
from .play import Call, Result
from .report import CollectedCalls
from .threads import on_each

_LONGEST_WAIT = 1.0  # A new batch or a cancel has to wait for the next round.


class CollectOptions(TypedDict):
    # By the host that has the runs' records:
    awaited: dict[str, list[CallsOfRun]]
    unwanted: dict[str, list[CallsOfRun]]
    folder: str  # For the results.


def collect(call: Call, options: CollectOptions) -> Result:
    timeout = _LONGEST_WAIT / len(options["awaited"])

    def from_host(host: str) -> None:
        if host in options["unwanted"]:
            call.play.host(host).ask(CANCEL_CALLS, CancelCallsRequest(runs=options["unwanted"][host]))
        runs = options["awaited"][host]
        reply = call.play.host(host).ask(AWAIT_CALLS, AwaitCallsRequest(runs=runs, timeout=timeout))
        for calls, progress in zip(runs, reply["runs"], strict=True):
            results = _results(call, host, calls["name"], progress["ended"], Path(options["folder"]))
            call.report.collected(
                CollectedCalls(host=host, name=calls["name"], run=calls["run"], progress=progress, results=results)
            )

    for answer in on_each(options["awaited"], from_host).values():
        try:
            answer.result()
        except LoginRefused as error:  # The driver repeats a round that was unreachable, and a site may ban for that.
            raise InvalidJob(str(error)) from None
    return Result([])


def _results(call: Call, reader: str, name: str, ended: list[EndedCall], folder: Path) -> list[list[tuple[int, str]]]:
    """For each call, its ranks with the files that hold their results."""
    positions: dict[str, list[int]] = defaultdict(list)
    has_own_hosts = BACKENDS[call.play.host(reader).site["backend"]].uses_inventory_hosts
    for position, each in enumerate(ended):
        point = each.get("point")
        if point and point["hosts"] and (point["state"] == "succeeded" or point["reason"] == "error"):
            for host in point["hosts"] if has_own_hosts else [reader]:
                positions[host].append(position)
    results: list[list[tuple[int, str]]] = [[] for _ in ended]

    def bring(host: str) -> None:
        request = ResultFilesRequest(points=[(name, ended[position]["point"]) for position in positions[host]])
        files = call.play.host(host).ask(RESULT_FILES, request)["files"]
        for file, pieces in contents_of(call, host, files):
            position = positions[host][file["position"]]
            path = folder / os.urandom(16).hex()
            _write(path, pieces)
            results[position].append((file["rank"], str(path)))

    for answer in on_each(positions, bring).values():
        answer.result()
    return results


def _write(path: Path, pieces: Iterator[bytes]) -> None:
    try:
        with path.open("wb") as file:
            file.writelines(pieces)
    except OSError as error:
        raise InvalidJob(f"A result cannot be written to {path.parent}: {error.strerror}. Set TMPDIR.") from None
