"""Getting jobs to a host: any number in one request, and a further request if the host lacks their files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...module_utils._store.after import reference_to
from .._jobfile.snapshot import Snapshot
from .host import Host
from .snapshots import Snapshots


class Shipment(NamedTuple):
    request: dict[str, Any]
    snapshot: Snapshot | None


def send(
    host: Host, operation: str, shipments: Mapping[str, Shipment], snapshots: Snapshots, is_check: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each job's reply, which may hold an error, as soon as it is known."""
    requests = {name: shipment.request for name, shipment in shipments.items()}
    archives: dict[str, dict[str, object]] = {}
    while True:
        replies = host.ask_each(operation, requests, archives=archives, check=is_check)
        lacking = [name for name, reply in replies.items() if "needs_snapshot" in reply]
        # A job is passed over if it comes after one that has got no run.
        passed_over = [name for name, reply in replies.items() if "passed_over" in reply and lacking]
        left = {*lacking, *passed_over}
        yield from ((name, reply) for name, reply in replies.items() if name not in left)
        if not left:
            return
        requests = {name: _after_runs(request, replies) for name, request in requests.items() if name in left}
        archives = {}
        for name in lacking:
            if snapshot := shipments[name].snapshot:
                archives[snapshot["digest"]] = {"path": snapshots.archive_for(host, name, snapshot)}


def _after_runs(request: dict[str, Any], replies: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A further request lacks the jobs that have got their runs in the last, so it has to name those runs."""
    records = {name: replies.get(name, {}).get("record") for name in request.get("behind", ())}
    runs = {name: reference_to(record, is_here=True) for name, record in records.items() if record}
    behind = [name for name in records if name not in runs]
    return {**request, "after": {**request.get("after", {}), **runs}, "behind": behind}
