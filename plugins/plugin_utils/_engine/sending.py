"""Getting jobs to a host: any number in one request, and a further request if the host lacks their files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar, cast

from ...module_utils._job.errors import JobError, OtherFiles, error_of_kind
from ...module_utils._job.messages import Archive, Operation, Reply, ReplyT, StartRequest, Ticket
from ...module_utils._store.after import reference_to
from .._jobfile.snapshot import Snapshot
from .host import Host
from .play import Call
from .snapshots import Snapshots

StartT = TypeVar("StartT", bound=StartRequest)
_SMALL_BYTES = 1 << 20


class Shipment(NamedTuple, Generic[StartT]):
    request: StartT
    snapshot: Snapshot | None
    attachment: str | None = None


def send(
    host: Host,
    operation: Operation[StartT, ReplyT],
    shipments: Mapping[str, Shipment[StartT]],
    snapshots: Snapshots,
    call: Call,
) -> Iterator[tuple[str, ReplyT | JobError]]:
    """Yield each job's reply or error as soon as it is known. A job that comes after one with an error has neither."""
    requests = {name: shipment.request for name, shipment in shipments.items()}
    for shipment in shipments.values():
        if shipment.attachment:  # A large one goes only when asked for, since the host may first want other things.
            is_small = os.path.getsize(shipment.attachment) <= _SMALL_BYTES
            shipment.request["attachment"] = Path(shipment.attachment) if is_small else None
    archives: dict[str, Archive] = {}
    while True:
        # A login or an upload may outlast the user's Ctrl-C, and no job is to start after that.
        replies = host.ask_each(
            operation, requests, is_check=call.is_check, archives=archives, raise_if_abandoned=call.report.check
        )
        lacking = [name for name, reply in replies.items() if "needs_snapshot" in reply]
        left = {*lacking, *(name for name, reply in replies.items() if "passed_over" in reply)}
        for name, reply in replies.items():
            if name not in left:
                yield name, _error_in(reply) if "error" in reply else reply
        if not lacking:
            return
        requests = {name: request for name, request in requests.items() if name in left}
        for request in requests.values():
            _name_runs(request, replies)
        # If an archive was not enough, a removal has taken what it drew on.
        sent, archives = archives, {}
        for name in lacking:
            _, snapshot, attachment = shipments[name]
            if attachment:
                requests[name]["attachment"] = Path(attachment)
            if snapshot and snapshot["digest"] not in archives:
                in_full = snapshot["digest"] in sent
                archives[snapshot["digest"]] = snapshots.archive_for(host, name, snapshot, in_full)


def _error_in(reply: Reply) -> JobError:
    if "active_snapshot" in reply:
        return OtherFiles(reply["error"]["message"], reply["active_snapshot"])
    return error_of_kind(**reply["error"])


def _name_runs(request: StartRequest, replies: Mapping[str, Reply]) -> None:
    """A further request lacks the jobs that have got their runs in the last, so it has to name those runs."""
    records = {name: cast(Ticket, replies.get(name, {})).get("record") for name in request.get("behind", ())}
    runs = {name: reference_to(record, is_here=True) for name, record in records.items() if record}
    request["after"] = {**request.get("after", {}), **runs}
    request["behind"] = [name for name in records if name not in runs]
