"""The files that a submit's jobs ship. They are frozen before anything starts, and packed if a host lacks them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from ...module_utils._job.errors import InvalidJob
from ...module_utils._store.logs import Masker
from .._jobfile.loading import LoadedJob
from .._jobfile.snapshot import Snapshot, pack, run_package_hook, snapshot_of, source_of
from .._jobfile.variables import unexpanded_in
from .host import Host
from .play import Call
from .site import secrets_of


class Snapshots:
    def __init__(self, call: Call, scratch: Path) -> None:
        self._call = call
        self._scratch = scratch
        self._by_source: dict[object, Snapshot | None] = {}
        self._packed: set[str] = set()
        self._packing = threading.Lock()

    def take(self, job: LoadedJob, host: Host) -> Snapshot | None:
        """Jobs that ship the same files share one. `host` has the secrets that a hook's output is masked for."""
        if "stored" in job:  # Its snapshot is on the target and nowhere else.
            digest = job["stored"]["snapshot"]
            return {"digest": digest, "root": "", "names": [], "size": 0} if digest else None
        for error in unexpanded_in(job["spec"]):  # A module's options have no job file.
            raise error
        has_hook = "package" in job["spec"].get("hooks", {})
        if has_hook or "recipe" in job:  # Packaging may change the files of the jobs before it.
            self.secure(self._by_source.values())
            self._by_source.clear()
        if has_hook and self._call.is_check:
            self._call.report.notice("hooks.package does not run in a check, so the files are taken as they are now.")
        elif has_hook:
            run_package_hook(job, self._masking(job, host), self._call.report.check)
        source = job["spec"]["name"] if "recipe" in job else source_of(job)
        if source not in self._by_source:
            report = self._call.report
            self._by_source[source] = snapshot_of(job, self._scratch, report.notice, report.check)
        return self._by_source[source]

    def secure(self, snapshots: Iterable[Snapshot | None]) -> None:
        """Pack them now, since their files may change before they are sent."""
        for snapshot in snapshots:
            if snapshot and snapshot["root"] and not self._call.is_check:
                self._pack(snapshot)

    def archive_for(self, host: Host, name: str, snapshot: Snapshot) -> Path:
        if not snapshot["root"]:
            raise InvalidJob(f"{host.name} no longer has the snapshot of {name}. Run its job file again.")
        if snapshot["size"] > 1 << 20:
            self._call.report.status(f"Uploading {snapshot['size'] / 2**20:.1f} MiB to {host.name}")
        return self._pack(snapshot)

    def _pack(self, snapshot: Snapshot) -> Path:
        path = self._scratch / f"{snapshot['digest']}.tar.gz"
        with self._packing:
            if snapshot["digest"] not in self._packed:
                pack(snapshot, path)
                self._packed.add(snapshot["digest"])
        return path

    def _masking(self, job: LoadedJob, host: Host) -> Callable[[str], None]:
        """The hook has the controller's environment, and so may print a secret. Its output comes line by line."""
        secrets = secrets_of(job["spec"].get("secrets", []), host.variables.get).values()
        masker = Masker([*secrets, *(line for secret in secrets for line in secret.splitlines() if len(line) > 8)])
        return lambda line: self._call.report.notice(masker.feed(line.encode(), last=True).decode(errors="replace"))
