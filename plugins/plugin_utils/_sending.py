"""Getting jobs and their files to a host: any number in one module call, and a further call if it lacks files."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..module_utils._job.errors import InvalidJob
from ..module_utils._store.after import reference_to
from ..module_utils._store.logs import Masker
from ._jobfile.loading import LoadedJob
from ._jobfile.snapshot import Snapshot, pack, run_package_hook, snapshot_of
from ._jobfile.variables import unexpanded_in
from ._notes import Notes
from ._remote import Remote
from ._report import Report
from ._site import SUBMIT_MODULES, secrets_of

# Up to here an archive is quicker as a module's argument than as a file transfer.
_INLINE_BYTES = 256_000
_MOST_INLINE_BYTES = 16 * _INLINE_BYTES


class Parcel(NamedTuple):
    request: dict[str, Any]
    snapshot: Snapshot | None


class Sender:
    def __init__(self, remote: Remote, report: Report, notes: Notes) -> None:
        self._remote = remote
        self._report = report
        self._notes = notes
        self._is_check = bool(remote.task.check_mode)

    def freeze(self, job: LoadedJob) -> Snapshot | None:
        if "stored" in job:  # Its snapshot is on the target and nowhere else.
            digest = job["stored"]["snapshot"]
            return {"digest": digest, "root": "", "names": [], "size": 0} if digest else None
        for error in unexpanded_in(job["spec"]):  # A module's options have no job file.
            raise error
        if "package" in job["spec"].get("hooks", {}):
            if self._is_check:
                self._report.notice("hooks.package does not run in a check, so the files are taken as they are now.")
            else:
                run_package_hook(job, self._masking(job))
        return snapshot_of(job, self._notes.folder, self._report.notice)

    def _masking(self, job: LoadedJob) -> Callable[[str], None]:
        """The hook has the controller's environment, and so may print a secret. Its output comes line by line."""
        secrets = secrets_of(job["spec"].get("secrets", []), self._remote.variable).values()
        masker = Masker([*secrets, *(line for secret in secrets for line in secret.splitlines() if len(line) > 8)])
        return lambda line: self._report.notice(masker.feed(line.encode(), last=True).decode(errors="replace"))

    def secure(self, snapshots: Iterable[Snapshot | None]) -> None:
        """Pack them now, since their files may change before they are sent."""
        for snapshot in snapshots:
            if snapshot and snapshot["root"] and not self._is_check:
                self._archive(snapshot)

    def send(self, operation: str, parcels: dict[str, Parcel]) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield each job's reply, which may hold an error, as soon as it is known."""
        self._remote.check_for_submit()
        requests = {name: parcel.request for name, parcel in parcels.items()}
        replies = self._call(operation, requests, self._inline(parcels.values()))
        while True:
            lacking = {name: parcels[name].snapshot for name, reply in replies.items() if "needs_snapshot" in reply}
            left = [name for name, reply in replies.items() if name in lacking or (lacking and "passed_over" in reply)]
            yield from ((name, reply) for name, reply in replies.items() if name not in left)
            if not lacking:
                return
            requests = {name: _rebound(requests[name], replies) for name in left}
            # Those that were passed over have not been asked about their files, and may each cost a further call.
            archives = self._inline(parcels[name] for name in left if name not in lacking)
            with contextlib.ExitStack() as stack:
                for name, snapshot in lacking.items():
                    if snapshot and snapshot["digest"] not in archives:
                        archives[snapshot["digest"]] = {"path": stack.enter_context(self._upload(name, snapshot))}
                replies = self._call(operation, requests, archives)

    def _call(self, operation: str, requests: dict[str, Any], archives: dict[str, Any]) -> dict[str, dict[str, Any]]:
        module, public = SUBMIT_MODULES[self._remote.site["backend"]], {"name": next(iter(requests))}
        return self._remote.call_each(module, public, operation, requests, archives=archives)

    def _inline(self, parcels: Iterable[Parcel]) -> dict[str, dict[str, str]]:
        archives, room = {}, 0 if self._is_check else _MOST_INLINE_BYTES
        for snapshot in {parcel.snapshot["digest"]: parcel.snapshot for parcel in parcels if parcel.snapshot}.values():
            if snapshot["root"] and snapshot["size"] < min(_INLINE_BYTES, room):
                archives[snapshot["digest"]] = {"data": base64.b64encode(self._archive(snapshot).read_bytes()).decode()}
                room -= snapshot["size"]
        return archives

    def _upload(self, name: str, snapshot: Snapshot) -> contextlib.AbstractContextManager[str]:
        if not snapshot["root"]:
            raise InvalidJob(f"{self._remote.host} no longer has the snapshot of {name}. Run its job file again.")
        self._report.status(f"Uploading {snapshot['size'] / 2**20:.1f} MiB to {self._remote.host}")
        return self._remote.uploaded(self._archive(snapshot))

    def _archive(self, snapshot: Snapshot) -> Path:
        path = self._notes.folder / f"{snapshot['digest']}.tar.gz"
        self._notes.once(f"archive {snapshot['digest']}", lambda: pack(snapshot, path))
        return path


def _rebound(request: dict[str, Any], replies: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A request for a further call, which lacks the jobs that have got their runs in the last."""
    records = {name: replies.get(name, {}).get("record") for name in request.get("behind", ())}
    bound = {name: reference_to(record, is_here=True) for name, record in records.items() if record}
    behind = [name for name in records if name not in bound]
    return {**request, "after": {**request.get("after", {}), **bound}, "behind": behind}
