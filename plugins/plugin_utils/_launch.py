"""Submitting a job as one task: the leader's fork submits, the other members' forks join, and one follows."""

from __future__ import annotations

import contextlib
import os
import time
from functools import partial
from typing import Any

from ..module_utils._job.errors import InvalidJob, JobError, Unreachable, error_of_kind
from ..module_utils._job.states import FINAL
from ._following import Feed, Following
from ._jobfile.loading import LoadedJob
from ._placement import Placement
from ._play import BYSTANDER, Play
from ._remote import Remote
from ._report import Report
from ._sending import Parcel, Sender
from ._site import fit_to_target
from ._submission import Leg, Submission, accept, failure_text, joiners, withdraw
from ._survey import probe
from ._vetting import objection_of

_FORKS_START_WITHIN = 3


class Launch:
    def __init__(self, remote: Remote, play: Play, report: Report, job: LoadedJob, leg: Leg) -> None:
        self._remote = remote
        self._play = play
        self._notes = play.notes
        self._report = report
        self._spec = job["spec"]
        self._leg = leg
        self._is_check = bool(remote.task.check_mode)
        self._sender = Sender(remote, report, play.notes)
        freeze = partial(play.notes.once, "snapshot", partial(self._sender.freeze, job))
        self.submission = Submission(remote, play, job, leg, freeze)

    def run(self, again: bool, wait: bool) -> dict[str, Any]:
        """Return the task's result for this host."""
        play, me = self._play, self._play.me
        if me not in self._leg.pool:
            return dict(BYSTANDER)
        try:
            placement = self._place(again, wait)
        except JobError as error:
            for note in (f"objection {me}", self._leg.ticket_note):  # Other forks may be waiting for them.
                self._notes.fail(note, error)
            raise
        self._gang = placement.hosts
        if me in self._to_vet():
            self._notes.once(f"objection {me}", lambda: objection_of(self._remote, self._spec))
        if me in self._outsiders():
            self._notes.once(f"has a run {me}", self._has_run_apart)
        if me == self._gang[0]:
            ticket = self._notes.once(self._leg.ticket_note, lambda: self._lead(placement, again))
        elif me in self._gang or play.may_linger(me):
            ticket = self._await(self._leg.ticket_note, self._gang[0])
        else:
            return dict(BYSTANDER)
        if me in joiners(self._gang, ticket):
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
            result |= {"failed": True, "msg": failure_text(record)}
        return result

    def _place(self, again: bool, wait: bool) -> Placement:
        fit_to_target(self._spec, self._remote.site)  # What this host refuses is refused before anything starts.
        backend = self._remote.site["backend"]
        if self._notes.once(f"backend {self._leg.target}", lambda: backend) != backend:
            raise InvalidJob("target: its hosts differ in jobyard_backend.")
        placement = self.submission.place(backend, again)
        if wait and self._play.is_looping and self._play.is_crowded and len(placement.hosts) > 1:
            raise InvalidJob(f"To wait for gangs in a loop, this play needs {len(self._play.hosts)} forks.")
        return placement

    def _to_ask(self) -> list[str]:
        """A survey has asked all. Without one, the leader can wait only for the hosts that have a fork beside it."""
        play = self._play
        if self._leg.survey or (play.is_looping and play.is_crowded) or self._remote.site["backend"] != "host":
            return []
        return [host for host in play.hosts[: play.forks] if host in self._leg.pool and host != self._gang[0]]

    def _to_vet(self) -> list[str]:
        return [host for host in self._to_ask() if host in self._gang and self._spec["if_active"] == "replace"]

    def _outsiders(self) -> list[str]:
        return [host for host in self._to_ask() if host not in self._gang and not self._play.has_dropped_out(host)]

    def _has_run_apart(self) -> bool:
        """Whether this host has an active run that the leader knows nothing of, as after a group was reordered."""
        name = self._spec["name"]
        try:
            seen = probe(self._remote, [name])[name]["sighting"]
        except JobError:  # The job does not need this host.
            return False
        return bool(seen and seen.state is None and self._gang[0] not in seen.hosts)

    def _await(self, note: str, author: str) -> Any:
        if self._play.has_dropped_out(author) and not self._notes.has(note):
            raise Unreachable(f"{author} has dropped out of the play.")
        return self._notes.wait(note, author)

    def _lead(self, placement: Placement, again: bool) -> dict[str, Any]:
        objection = next(filter(None, (self._await(f"objection {host}", host) for host in self._to_vet())), None)
        by = time.monotonic() + _FORKS_START_WITHIN
        if any(self._notes.wait_if_begun(f"has a run {host}", host, by) for host in self._outsiders()):
            placement = placement._replace(may_start=False)
        launch = self._notes.once("launch", lambda: os.urandom(8).hex())
        parcel = self.submission.to_lead(placement, again, launch, objection)
        return accept(self._report, parcel, self._send("submit", parcel))

    def _join(self, ticket: dict[str, Any]) -> None:
        self._send("join", self.submission.to_join(ticket))

    def _send(self, operation: str, parcel: Parcel) -> dict[str, Any]:
        ((_, reply),) = self._sender.send(operation, {self._spec["name"]: parcel})
        if "error" in reply:
            raise error_of_kind(**reply["error"])
        return reply

    def _watcher(self, ticket: dict[str, Any]) -> str:
        # With one fork, only the last to join can wait without holding up the others.
        return (joiners(self._gang, ticket) or self._gang[:1])[-1] if self._play.forks == 1 else self._gang[0]

    def _watch(self, ticket: dict[str, Any], wait: bool) -> dict[str, Any]:
        record: dict[str, Any] = ticket["record"]
        me = self._play.me
        if me == self._gang[0] and not (self._play.is_looping and self._play.is_crowded):
            self._await_joiners(ticket)
        if wait and not self._is_check and record["state"] not in FINAL:
            if me != self._gang[0]:
                public = {"name": record["name"]}
                ticket = self._remote.call(
                    "job_info", public, "one_job", **public, run=record["run_number"], needs_runtime=True
                )
            feed = Feed(self._report, ticket)
            feed.show_log_of_launch(me, self._spec)
            # The run may have been submitted under another name of the host, which this inventory lacks.
            kept = {key: record[key] for key in ("changed", "target")}
            record = {**Following(self._remote, self._report, [feed]).until_end()[0], **kept}
        self._report.records([record], me)
        return record

    def _await_joiners(self, ticket: dict[str, Any]) -> None:
        hosts = joiners(self._gang, ticket)
        if hosts:
            self._report.status(f"Starting {ticket['record']['name']} on {len(hosts) + 1} hosts")
        try:
            for host in hosts:
                self._await(f"joined {host}", host)
        except JobError as error:
            if ticket["action"] != "attach":
                with contextlib.suppress(JobError):  # Failing that, the gang's deadline frees the name.
                    withdraw(self._remote, ticket, str(error))
            raise
