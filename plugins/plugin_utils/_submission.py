"""One job on one target: which hosts it goes to, and what is asked of the one that leads."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

from ..module_utils._job.blocks import for_backend
from ..module_utils._job.errors import Unreachable
from ..module_utils._job.fingerprint import base_fingerprint_of, former_digest
from ..module_utils._job.matrix import is_sweep
from ..module_utils._store.logs import harmless
from ._gang_key import new_gang_key
from ._jobfile.loading import LoadedJob
from ._jobfile.snapshot import Snapshot
from ._placement import Placement, node_count, place_gang, place_sweep, place_to_deal
from ._play import Play
from ._programs.singa import hosts as singa_hosts
from ._remote import Remote
from ._report import Report
from ._sending import Parcel
from ._site import credentials_of, fit_to_target, secrets_of
from ._survey import Sighting, Survey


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


class Submission:
    def __init__(
        self,
        remote: Remote,
        play: Play,
        job: LoadedJob,
        leg: Leg,
        freeze: Callable[[], Snapshot | None],
        after: Mapping[str, dict[str, Any]] | None = None,
    ) -> None:
        """`after` binds those of the job's predecessors whose runs are known. The target binds the others."""
        self._remote = remote
        self._play = play
        self._job = job
        self._leg = leg
        self._freeze = freeze
        self._after = dict(after or {})

    def place(self, backend: str, again: bool) -> Placement:
        spec, pool, survey = self._job["spec"], self._leg.pool, self._leg.survey
        answering = survey.answering() if survey else pool
        matches = survey.matches() if survey else []
        if backend != "host":  # One host submits to the scheduler, and it has to be one that has the job's records.
            return Placement([max(matches, key=lambda match: match.number).host] if matches else answering[:1])
        is_done = partial(self._is_done, again)
        if "singa" in spec:
            return place_to_deal(pool, self._ring, matches, is_done)
        if is_sweep(spec):
            return place_sweep(pool, spec, matches, partial(self._is_continued, again), self._play.is_crowded)
        return place_gang(pool, node_count(spec, pool), matches, is_done)

    def is_same_job(self, sighting: Sighting) -> bool:
        """A sweep may have other points. A predecessor whose run is not known here is taken to be as it was."""
        spec = self._as_packaged(for_backend(self._job["spec"], sighting.backend))
        spec = {**spec, "_after": {**(sighting.after or {}), **self._after}}
        return sighting.base_fingerprint in {
            base_fingerprint_of(spec, digest) for digest in (self._digest, former_digest(spec) or self._digest)
        }

    def to_lead(
        self, placement: Placement, again: bool, launch: str, objection: dict[str, str] | None = None
    ) -> Parcel:
        """`objection` is that of a member, for a job that has had no survey."""
        remote, leg, hosts = self._remote, self._leg, placement.hosts
        for host in filter(self._play.has_dropped_out, hosts):
            raise Unreachable(f"{host} has dropped out of the play, so nothing was submitted.")
        spec = fit_to_target(self._job["spec"], remote.site)
        gang = {"hosts": hosts, "addresses": list(map(remote.address_of, hosts)), "node": 0}
        deal = singa_hosts.deal(spec, self._ring, remote.address_of) if "singa" in spec else None
        objections = [*(leg.survey.objections.get(host) for host in hosts[1:] if leg.survey), objection]
        return self._parcel(
            spec=self._as_packaged(spec),
            target=leg.target or self._play.label("all" if deal and hosts[1:] else hosts[0]),
            nodes=len(hosts),
            gang=gang if remote.site["backend"] == "host" else {},
            deal=deal,
            after=self._after,
            is_retry="stored" in self._job,
            seen_projects=[match.project for match in leg.survey.matches()] if leg.survey else [],
            objection=next(filter(None, objections), None),
            environment=remote.environment_names,
            gang_key=new_gang_key(),
            again=again,
            may_start=placement.may_start,
            launch=launch,
            may_pass_on=leg.may_pass_on,
            seen_launches=leg.seen_launches,
            floor=leg.survey.floor if leg.survey else 0,
        )

    def to_join(self, ticket: dict[str, Any]) -> Parcel:
        return self._parcel(ticket=ticket, gang_key=ticket["gang_key"])

    def _parcel(self, **request: Any) -> Parcel:
        remote, spec = self._remote, self._job["spec"]
        secrets = {
            **secrets_of(spec.get("secrets", []), remote.variable),
            **credentials_of(spec, remote.site["backend"], remote.host, remote.variable),
            **(self._snapshot.get("secrets", {}) if self._snapshot else {}),
        }
        return Parcel({**request, "secrets": secrets, "snapshot": self._digest}, self._snapshot)

    @cached_property
    def _ring(self) -> list[str]:
        return singa_hosts.ring_of(self._job["spec"], self._remote.task_vars["groups"], self._leg.pool)

    def _is_done(self, again: bool, last: Sighting) -> bool:
        return last.state == "succeeded" and self._is_continued(again, last)

    def _is_continued(self, again: bool, last: Sighting) -> bool:
        return not again and self.is_same_job(last)

    def _as_packaged(self, spec: dict[str, Any]) -> dict[str, Any]:
        return {**spec, **self._snapshot.get("spec", {})} if self._snapshot else spec

    @cached_property
    def _snapshot(self) -> Snapshot | None:
        return self._freeze()

    @property
    def _digest(self) -> str | None:
        return self._snapshot["digest"] if self._snapshot else None


def accept(report: Report, parcel: Parcel, reply: dict[str, Any]) -> dict[str, Any]:
    """Tell the user of a leader's answer, and return it as the ticket by which the others join."""
    if reply.get("warning"):
        report.warning(reply["warning"])
    report.accepted(reply["record"], reply["action"], reply["diff"])
    if reply.get("notice"):
        report.notice(reply["notice"])
    return {**reply, "gang_key": parcel.request["gang_key"]}


def joiners(hosts: list[str], ticket: dict[str, Any]) -> list[str]:
    return [host for host in hosts[1:] if host in ticket["record"]["hosts"]] if "port" in ticket else []


def withdraw(remote: Remote, ticket: dict[str, Any], cause: str) -> dict[str, Any]:
    """Take back a run that a member could not join, and return its record."""
    public = {"name": ticket["record"]["name"]}
    return dict(remote.call("host_job", public, "withdraw", run_path=ticket["run_path"], message=cause)["record"])


def failure_text(record: dict[str, Any]) -> str:
    return "\n".join([f"{record['name']} {record['state']}: {record['message']}", *map(harmless, record["log_tail"])])
