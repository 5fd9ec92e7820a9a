"""Submitting a job as one task: the leader's fork submits, the other members' forks join, and one follows."""

from __future__ import annotations

import base64
import contextlib
import os
from functools import cached_property, partial
from typing import Any, NamedTuple

from ..module_utils._job.blocks import for_backend
from ..module_utils._job.errors import InvalidJob, JobError, Unreachable
from ..module_utils._job.fingerprint import fingerprint
from ..module_utils._job.states import FINAL
from . import _singa
from ._following import Following
from ._job_file import Job
from ._log_text import harmless
from ._placement import Placement, node_count, place, place_sweep, place_to_deal
from ._play import BYSTANDER, Play
from ._remote import Remote
from ._report import Report
from ._runtime import packed_runtime
from ._site import SUBMIT_MODULES, credentials_of, housed, secrets_of
from ._snapshot import Snapshot, pack, run_package_hook, snapshot_of
from ._survey import Sighting, Survey

# Up to here an archive is quicker as a module's argument than as a file transfer.
_INLINE_BYTES = 256_000


class Leg(NamedTuple):
    """One target of a submit. There are several only with a fall-back list."""

    target: str | None
    pool: list[str]
    survey: Survey | None = None
    may_pass_on: bool = False
    seen_launches: tuple[str, ...] = ()

    @property
    def ticket_note(self) -> str:
        return f"ticket {self.target}"


class Launch:
    is_retry = False

    def __init__(self, remote: Remote, play: Play, report: Report, job: Job, leg: Leg) -> None:
        self._remote = remote
        self._play = play
        self._notes = play.notes
        self._report = report
        self._job = job
        self._spec = job["spec"]
        self._leg = leg
        self._pool = leg.pool
        self._survey = leg.survey
        self._is_check = bool(remote.task.check_mode)

    def run(self, again: bool, wait: bool) -> dict[str, Any]:
        """Return the task's result for this host."""
        play, me = self._play, self._play.me
        if me not in self._pool:
            return dict(BYSTANDER)
        try:
            self._gang, may_start = self._place(again, wait)
        except JobError as error:
            self._notes.fail(self._leg.ticket_note, error)  # Other forks may be waiting for it.
            raise
        if me == self._gang[0]:
            ticket = self._notes.once(self._leg.ticket_note, lambda: self._lead(again, may_start))
        elif me in self._gang or play.may_linger(me):
            ticket = self._await(self._leg.ticket_note, self._gang[0])
        else:
            return dict(BYSTANDER)
        if me in self._joiners(ticket):
            self._notes.once(f"joined {me}", lambda: self._join(ticket))
        record, watcher = ticket["record"], self._watcher(ticket)
        if me == watcher:
            record = self._notes.once("record", lambda: self._watch(ticket, wait))
        elif play.may_linger(me) and play.forks > 1:
            record = self._notes.wait("record", watcher)
        else:
            wait = False
        result = {"changed": record["changed"], "job": record}
        if me == self._gang[0] and record["changed"] and self._remote.task.diff:
            result["diff"] = ticket["diff"]
        if wait and not self._is_check and record["state"] != "succeeded":
            lines = [f"{record['name']} {record['state']}: {record['message']}", *map(harmless, record["log_tail"])]
            result |= {"failed": True, "msg": "\n".join(lines)}
        return result

    def _place(self, again: bool, wait: bool) -> Placement:
        self._spec = housed(self._spec, self._remote.site)
        backend = self._remote.site["backend"]
        if self._notes.once(f"backend {self._leg.target}", lambda: backend) != backend:
            raise InvalidJob("target: its hosts differ in jobyard_backend.")
        answering = self._survey.answering() if self._survey else self._pool
        matches = self._survey.matches() if self._survey else []
        if backend != "host":  # One host submits to the scheduler, and it has to be one that has the job's records.
            return Placement([max(matches, key=lambda match: match.number).host] if matches else answering[:1])
        is_done = partial(self._is_done, again)
        if "singa" in self._spec:
            placement = place_to_deal(self._pool, self._ring, matches, is_done)
        elif "matrix" in self._spec:
            placement = place_sweep(self._pool, self._spec, matches, is_done)
        else:
            placement = place(self._pool, node_count(self._spec, self._pool), matches, is_done)
        if wait and self._play.is_looping and self._play.is_crowded and len(placement.hosts) > 1:
            raise InvalidJob(f"To wait for gangs in a loop, this play needs {len(self._play.hosts)} forks.")
        return placement

    def _await(self, note: str, author: str) -> Any:
        if self._play.has_dropped_out(author) and not self._notes.has(note):
            raise Unreachable(f"{author} has dropped out of the play.")
        return self._notes.wait(note, author)

    @cached_property
    def _ring(self) -> list[str]:
        return _singa.ring_of(self._spec, self._remote.task_vars["groups"], self._pool)

    def _is_done(self, again: bool, last: Sighting) -> bool:
        return not again and last.state == "succeeded" and self.is_same_job(last)

    def is_same_job(self, sighting: Sighting) -> bool:
        spec = self._as_packaged(for_backend(self._job["spec"], sighting.backend))
        return sighting.fingerprint == fingerprint(spec, self._digest)

    def _as_packaged(self, spec: dict[str, Any]) -> dict[str, Any]:
        return {**spec, **self._snapshot.get("spec", {})} if self._snapshot else spec

    @cached_property
    def _snapshot(self) -> Snapshot | None:
        return self._notes.once("snapshot", self._package)

    @property
    def _digest(self) -> str | None:
        return self._snapshot["digest"] if self._snapshot else None

    def _package(self) -> Snapshot | None:
        if "package" in self._spec.get("hooks", {}):
            if self._is_check:
                self._report.notice("hooks.package does not run in a check, so the files are taken as they are now.")
            else:
                run_package_hook(self._job, self._show)
        return snapshot_of(self._job, self._notes.folder, self._show)

    def _show(self, line: str) -> None:
        self._report.notice(harmless(line))

    def _lead(self, again: bool, may_start: bool) -> dict[str, Any]:
        for host in filter(self._play.has_dropped_out, self._gang):
            raise Unreachable(f"{host} has dropped out of the play, so nothing was submitted.")
        gang = {"hosts": self._gang, "addresses": list(map(self._remote.address_of, self._gang)), "node": 0}
        gang_key = os.urandom(32).hex()
        deal = _singa.deal(self._spec, self._ring, self._remote.address_of) if "singa" in self._spec else None
        ticket = self._call(
            "submit",
            spec=self._as_packaged(self._spec),
            snapshot=self._digest,
            target=self._leg.target or self._play.label("all" if deal and self._gang[1:] else self._gang[0]),
            nodes=len(self._gang),
            gang=gang if self._remote.site["backend"] == "host" else {},
            deal=deal,
            is_retry=self.is_retry,
            gang_key=gang_key,
            again=again,
            may_start=may_start,
            launch=self._notes.once("launch", lambda: os.urandom(8).hex()),
            may_pass_on=self._leg.may_pass_on,
            seen_launches=self._leg.seen_launches,
            floor=self._survey.floor if self._survey else 0,
        )
        if ticket.get("warning"):
            self._report.warning(harmless(ticket["warning"]))
        self._report.accepted(ticket["record"], ticket["action"], ticket["diff"])
        return {**ticket, "gang_key": gang_key}

    def _joiners(self, ticket: dict[str, Any]) -> list[str]:
        return [host for host in self._gang[1:] if host in ticket["record"]["hosts"]] if "port" in ticket else []

    def _join(self, ticket: dict[str, Any]) -> None:
        self._call("join", ticket=ticket, gang_key=ticket["gang_key"])

    def _call(self, operation: str, **request: Any) -> dict[str, Any]:
        def call(archive: dict[str, str] | None) -> dict[str, Any]:
            public = {"name": self._spec["name"]}
            return self._remote.call(
                SUBMIT_MODULES[self._remote.site["backend"]], public, operation, **request, archive=archive
            )

        request["secrets"] = self._secrets()
        request["runtime"] = packed_runtime()
        snapshot, archive = self._snapshot, self._notes.folder / "snapshot.tar.gz"
        if snapshot and snapshot["root"] and snapshot["size"] <= _INLINE_BYTES and not self._is_check:
            self._notes.once("archive", lambda: pack(snapshot, archive))
            return call({"data": base64.b64encode(archive.read_bytes()).decode()})
        reply = call(None)
        if not snapshot or not reply.get("needs_snapshot"):
            return reply
        if not snapshot["root"]:
            raise InvalidJob(f"{self._remote.host} no longer has the job's snapshot. Run its job file again.")
        self._report.status(f"Uploading {snapshot['size'] / 2**20:.1f} MiB to {self._remote.host}")
        self._notes.once("archive", lambda: pack(snapshot, archive))
        with self._remote.uploaded(archive) as path:
            return call({"path": path})

    def _secrets(self) -> dict[str, str]:
        remote = self._remote
        return {
            **secrets_of(self._spec.get("secrets", []), remote.variable),
            **credentials_of(self._job["spec"], remote.site["backend"], remote.host, remote.variable),
            **(self._snapshot.get("secrets", {}) if self._snapshot else {}),
        }

    def _watcher(self, ticket: dict[str, Any]) -> str:
        # With one fork, only the last to join can wait without holding up the others.
        return (self._joiners(ticket) or self._gang[:1])[-1] if self._play.forks == 1 else self._gang[0]

    def _watch(self, ticket: dict[str, Any], wait: bool) -> dict[str, Any]:
        record: dict[str, Any] = ticket["record"]
        me = self._play.me
        if me == self._gang[0] and not (self._play.is_looping and self._play.is_crowded):
            self._await_joiners(ticket)
        if wait and not self._is_check and record["state"] not in FINAL:
            if me != self._gang[0]:
                public = {"name": record["name"]}
                ticket = self._remote.call(
                    "job_info", public, "one_job", **public, run=record["run_number"], runtime=packed_runtime()
                )
            following = Following(self._remote, self._report, ticket)
            if "matrix" in self._spec:
                pass  # Its progress is shown instead.
            elif record["log_host"] in (None, me):
                following.show_log(1 if record["changed"] else record["attempt"])
            else:
                self._report.notice(f"The log gathers on {record['log_host']}; `jobyard logs` shows it.")
            record = {**following.until_end(), "changed": record["changed"]}
        self._report.records([record], me)
        return record

    def _await_joiners(self, ticket: dict[str, Any]) -> None:
        joiners = self._joiners(ticket)
        if joiners:
            self._report.status(f"Starting {ticket['record']['name']} on {len(joiners) + 1} hosts")
        try:
            for host in joiners:
                self._await(f"joined {host}", host)
        except JobError as error:
            if ticket["record"]["changed"]:
                with contextlib.suppress(JobError):  # Failing that, the gang's deadline frees the name.
                    public = {"name": self._spec["name"]}
                    self._remote.call("host_job", public, "withdraw", run_path=ticket["run_path"], message=str(error))
            raise


class Relaunch(Launch):
    """A launch of a stored job, whose snapshot is on the target and nowhere else."""

    is_retry = True
    stored_digest: str | None = None

    def _package(self) -> Snapshot | None:
        return {"digest": self.stored_digest, "root": "", "names": [], "size": 0} if self.stored_digest else None
