"""The files that a submit's jobs ship. They are frozen before anything starts, and a host is sent what it lacks."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.messages import BASES, LACKING, Archive, JobRequest, LackingRequest
from ...module_utils._job.types import Source
from ...module_utils._store.logs import Masker
from .._jobfile import checkout
from .._jobfile.loading import LoadedJob
from .._jobfile.packing import NOTHING, Holdings, Packer
from .._jobfile.snapshot import Snapshot, run_package_hook, snapshot_of, source_of
from .._jobfile.variables import unexpanded_in
from .host import Host
from .play import Call
from .site import secrets_of

_SMALL_BYTES = 1 << 18  # Sending this much is quicker than asking what the host has of it.


class Snapshots:
    def __init__(self, call: Call, scratch: Path) -> None:
        self._call = call
        self._scratch = scratch
        self._by_source: dict[object, Snapshot | None] = {}
        self._checkouts: dict[tuple[Path, str | None], Source | None] = {}
        self._packers: dict[str, Packer] = {}
        self._lock = threading.Lock()

    def take(self, job: LoadedJob, host: Host) -> Snapshot | None:
        """Jobs that ship the same files share one. `host` has the secrets that a hook's output is masked for."""
        if "stored" in job:  # Its snapshot is on the target and nowhere else.
            digest = job["stored"]["snapshot"]
            return {"digest": digest, "root": "", "sources": []} if digest else None
        for error in unexpanded_in(job["spec"]):  # A module's options have no job file.
            raise error
        has_hook = "package" in job["spec"].get("hooks", {})
        if has_hook or "recipe" in job:  # Packaging may change the files of the jobs before it.
            self.secure(self._by_source.values())
            self._by_source.clear()
            self._checkouts.clear()
        if has_hook and self._call.is_check:
            self._call.report.notice("hooks.package does not run in a check, so the files are taken as they are now.")
        elif has_hook:
            run_package_hook(job, self._masking(job, host), self._call.report.check)
        source = job["spec"]["name"] if "recipe" in job else source_of(job)
        if source not in self._by_source:
            report = self._call.report
            self._by_source[source] = snapshot_of(job, self._scratch, report.notice, report.check)
        return self._by_source[source]

    def note_source(self, job: LoadedJob, snapshot: Snapshot | None) -> None:
        """Right after `take`, so that the commit is that of the frozen files."""
        folder = checkout.folder_of(job)
        if folder is None:
            return
        key = folder, snapshot["digest"] if snapshot else None
        if key not in self._checkouts:
            self._checkouts[key] = checkout.source_in(folder, snapshot)
        if source := self._checkouts[key]:
            job["spec"]["_source"] = source

    def secure(self, snapshots: Iterable[Snapshot | None]) -> None:
        """Copy their files now, since those may change before they are sent."""
        for snapshot in snapshots:
            if snapshot and snapshot["root"] and not self._call.is_check:
                self._packer(snapshot).secure()

    def archive_for(self, host: Host, name: str, snapshot: Snapshot, in_full: bool) -> Archive:
        if not snapshot["root"]:
            raise InvalidJob(f"{host.name} no longer has the snapshot of {name}. Run its job file again.")
        is_small = sum(source.member.size for source in snapshot["sources"]) <= _SMALL_BYTES
        archive = self._packer(snapshot).archive(NOTHING if in_full or is_small else self._holdings(host, name))
        size = os.path.getsize(archive["path"])
        if size > 1 << 20:
            self._call.report.status(f"Uploading {size / 2**20:.1f} MiB to {host.name}")
        return archive

    def _holdings(self, host: Host, name: str) -> Holdings:
        is_check = self._call.is_check
        held = host.ask(BASES, JobRequest(name=name), is_check=is_check)

        def lacking(digests: list[str]) -> list[str]:
            request = LackingRequest(bases=held["bases"], digests=digests)
            return host.ask(LACKING, request, is_check=is_check)["digests"]

        return Holdings(held["bases"], held["pages"], lacking) if held["bases"] else NOTHING

    def _packer(self, snapshot: Snapshot) -> Packer:
        with self._lock:
            if snapshot["digest"] not in self._packers:
                self._packers[snapshot["digest"]] = Packer(snapshot, self._scratch)
            return self._packers[snapshot["digest"]]

    def _masking(self, job: LoadedJob, host: Host) -> Callable[[str], None]:
        """The hook has the controller's environment, and so may print a secret. Its output comes line by line."""
        secrets = secrets_of(job["spec"].get("secrets", []), host.variables.get).values()
        masker = Masker([*secrets, *(line for secret in secrets for line in secret.splitlines() if len(line) > 8)])
        return lambda line: self._call.report.notice(masker.feed(line.encode(), last=True).decode(errors="replace"))
