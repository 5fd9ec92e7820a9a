"""One job on its way to a run: the target and hosts that it goes to, and what is asked of each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ...module_utils._backends.registry import BACKENDS
from ...module_utils._job.blocks import for_backend
from ...module_utils._job.errors import InvalidJob, JobError, TooFewGpus, Unreachable
from ...module_utils._job.fingerprint import base_fingerprint_of, former_digest
from ...module_utils._job.matrix import is_sweep
from ...module_utils._job.messages import JoinRequest, Sighting, SubmitRequest, Ticket, VetRequest
from ...module_utils._job.types import Gang, Predecessor, Resolved, Spec
from ...module_utils._job.words import some
from ...module_utils._programs.registry import program_of
from .._jobfile.loading import LoadedJob
from .._jobfile.snapshot import Snapshot
from .._programs.controller import controller_of
from . import placement
from .gang_key import new_gang_key
from .gpu_room import GpuRoom, gpus_of
from .host import Host
from .looking import Search, latest_of
from .placement import Placement
from .play import Call
from .site import credentials_of, fit_to_target, secrets_of
from .targets import hosts_in_play

# By name, the runs that a job comes after.
Predecessors = Mapping[str, Predecessor]


class Target(NamedTuple):
    name: str | None
    search: Search  # Of this target's hosts alone.


class Order(NamedTuple):
    """Where a job is to be submitted now."""

    target: Target
    fall_back: Target | None  # Where it goes if that one takes nothing.
    placement: Placement

    @property
    def leader(self) -> str:
        return self.placement.hosts[0]


def targets_of(call: Call, search: Search) -> list[Target]:
    """There are several only with a fall-back list."""
    target = search.subject.target
    if not isinstance(target, list):
        return [Target(target, search)]
    return [Target(name, search.on(hosts_in_play(name, call.play.groups, search.hosts))) for name in target]


@dataclass
class Submission:
    call: Call
    job: LoadedJob
    search: Search
    targets: list[Target]  # Those that have not yet passed it on.
    again: bool
    snapshot: Snapshot | None = None
    # By the hosts that its environments have been prepared on, what those have resolved to.
    resolved: dict[tuple[str, ...], dict[str, Resolved]] = field(default_factory=dict)
    # By target, the hosts for a new run. They are chosen once, since each choice counts against their room.
    chosen: dict[str | None, list[str]] = field(default_factory=dict)
    gang_key: str = field(default_factory=new_gang_key, repr=False)

    @property
    def name(self) -> str:
        return self.job["spec"]["name"]

    def usable_hosts(self, target: Target) -> list[str]:
        hosts = [host for host in target.search.answering() if host not in self.call.play.idle]
        if not hosts:
            raise InvalidJob(f'target: no host of "{target.name}" runs this task.')
        return hosts

    def first_host(self, target: Target) -> Host:
        return self.call.play.host(self.usable_hosts(target)[0])

    def check(self) -> None:
        """Refuse what the inventory rules out, before any of the submit's jobs has started."""
        spec = self.job["spec"]
        for target in self.targets:
            hosts = [self.call.play.host(host) for host in self.usable_hosts(target)]
            for host in hosts:
                host.check_for_submit()
            if len({host.site["backend"] for host in hosts}) > 1:
                raise InvalidJob("target: its hosts differ in jobyard_backend.")
            if self._uses_inventory_hosts(target):
                self._check_serial(target)
        if len(self.targets) == 1:  # Of a fall-back list, a target has to suit the job only if the job comes to it.
            target = self.targets[0]
            fit_to_target(spec, self.first_host(target).site)
            if self._uses_inventory_hosts(target):
                placement.node_count(spec, self.usable_hosts(target))

    def _check_serial(self, target: Target) -> None:
        spec = self.job["spec"]
        may_spread = spec.get("nodes", 1) != 1 or is_sweep(spec) or program_of(spec).assigns_hosts
        if may_spread and self.call.play.is_serial and len(target.search.hosts) > 1:
            raise InvalidJob("serial would split the job's hosts into batches. Run this job in a play without it.")

    def order(self, predecessors: Predecessors, room: GpuRoom, beside: list[str]) -> Order:
        """A new job goes to the hosts in `beside` if it can."""
        while True:
            target, *others = self._open_targets(predecessors)
            try:
                placed = self._placement(target, predecessors, room, beside)
            except TooFewGpus as error:
                if not others:
                    raise
                self.pass_on(target, others[0], error)
            else:
                return Order(target, others[0] if others else None, placed)

    def pass_on(self, target: Target, fall_back: Target, cause: JobError) -> None:
        goes_on = f"{target.name} took nothing, so the job goes to {fall_back.name}."
        self.call.report.warning(f"{self.name}: {goes_on} {cause}")
        self.targets.remove(target)

    def _choose(self, target: Target, room: GpuRoom, beside: list[str], least: int, most: int) -> list[str]:
        spec, hosts = self.job["spec"], self.usable_hosts(target)
        if gpus_of(spec) and len(hosts) > 1:
            beside = [*beside, *(host for match in target.search.matches() for host in match["hosts"])]
            if target.name not in self.chosen:
                size, floor = range(least, most + 1), self.search.last_number
                self.chosen[target.name] = room.choose(spec, hosts, size, beside, floor)
            hosts = [host for host in hosts if host in self.chosen[target.name]]
        return sorted(hosts, key=lambda host: [*beside, host].index(host))[:most]

    def _binding(self, target: Target, room: GpuRoom, is_done: placement.Test) -> list[Sighting]:
        """The earlier runs whose hosts the job keeps to. With --again, it leaves those that have too few GPUs."""
        spec, hosts, matches = self.job["spec"], self.usable_hosts(target), target.search.matches()
        last = latest_of(matches) if matches and gpus_of(spec) and len(hosts) > 1 else None
        if not last or last["ended_as"] is None or (is_done(last) and not is_sweep(spec)):
            return matches
        too_small = room.too_small(spec, [host for host in last["hosts"] if host in hosts])
        if too_small and not self.again:
            mend = "The job's files are there. Ask for fewer, or add --again to start afresh on other hosts."
            raise TooFewGpus(gpus_of(spec), some(list(too_small.values())), mend)
        return [] if too_small else matches

    def _open_targets(self, predecessors: Predecessors) -> list[Target]:
        """A job stays on the target where it is active or has run."""
        if len(self.targets) == 1:
            return self.targets
        latest_first = sorted(self.search.sightings, key=lambda sighting: -sighting["number"])
        holding = [sighting for sighting in latest_first if sighting["ended_as"] is None]
        same = next((sighting for sighting in latest_first if self._is_same_job(predecessors, sighting)), None)
        if same and not (self.again and same["ended_as"] == "succeeded"):
            holding.append(same)
        kept = [target for target in self.targets if holding and holding[0]["host"] in target.search.hosts]
        return kept or self.targets

    def _placement(self, target: Target, predecessors: Predecessors, room: GpuRoom, beside: list[str]) -> Placement:
        spec, hosts, matches = self.job["spec"], self.usable_hosts(target), target.search.matches()

        def is_continued(last: Sighting) -> bool:
            return not self.again and "resume_from" not in spec and self._is_same_job(predecessors, last)

        def is_done(last: Sighting) -> bool:
            return last["ended_as"] == "succeeded" and is_continued(last)

        if not self._uses_inventory_hosts(target):
            # One host submits to the scheduler, and it has to be one that has the job's records.
            return Placement([max(matches, key=lambda match: match["number"])["host"]] if matches else hosts[:1])
        if program_of(spec).assigns_hosts:
            return placement.for_round_robin(hosts, self._ring(target), matches, is_done)
        matches, choose = self._binding(target, room, is_done), partial(self._choose, target, room, beside)
        if is_sweep(spec):
            return placement.for_sweep(hosts, spec, matches, is_continued, choose)
        return placement.for_gang(hosts, placement.node_count(spec, hosts), matches, is_done, choose)

    def _is_same_job(self, predecessors: Predecessors, sighting: Sighting) -> bool:
        """A sweep may have other points. A predecessor whose run is not known yet is taken to be as it was."""
        spec = self._as_packaged(for_backend(self.job["spec"], sighting["backend"]))
        spec["_after"] = {**sighting["after"], **predecessors}
        digests = (self._digest, former_digest(spec) or self._digest)
        return any(sighting["base_fingerprint"] == base_fingerprint_of(spec, digest) for digest in digests)

    def vet_request(self, host: Host) -> VetRequest:
        """Whether a member could join, which has to be known before the leader cancels the run that it replaces."""
        secrets = secrets_of(self.job["spec"].get("secrets", []), host.variables.get)
        return {"spec": fit_to_target(self.job["spec"], host.site), "secrets": dict.fromkeys(secrets, "")}

    def submit_request(self, order: Order, predecessors: Predecessors, launch: str) -> SubmitRequest:
        play, hosts = self.call.play, order.placement.hosts
        for name in hosts:
            if name in play.dropped_out:
                raise Unreachable(f"{name} has dropped out of the play, so nothing was submitted.")
        leader = play.host(order.leader)
        spec = fit_to_target(self.job["spec"], leader.site)
        gang: Gang = {}
        round_robin = None
        if self._uses_inventory_hosts(order.target):
            for member in hosts[1:]:
                fit_to_target(self.job["spec"], play.host(member).site)
            gang = {"hosts": hosts, "addresses": [play.host(host).address for host in hosts], "node": 0}
        if program_of(spec).assigns_hosts:
            round_robin = controller_of(spec).round_robin(
                spec, self._ring(order.target), lambda host: play.host(host).address
            )
        request: SubmitRequest = {
            "secrets": self.secrets_on(leader),
            "snapshot": self._digest,
            "gang_key": self.gang_key,
            "spec": self._as_packaged(spec),
            # A name by which a job without a target can be found again.
            "target": order.target.name or play.group or ("all" if round_robin and len(hosts) > 1 else order.leader),
            "nodes": len(hosts),
            "gang": gang,
            "after": dict(predecessors),
            "is_retry": "stored" in self.job,
            "seen_projects": [match["project"] for match in order.target.search.matches()],
            "environment": leader.link.environment_names,
            "again": self.again,
            "may_start": order.placement.may_start,
            "launch": launch,
            "may_pass_on": order.fall_back is not None,
            "seen_launches": [sighting["launch"] for sighting in self.search.sightings if sighting["launch"]],
            "resolved": self.resolved.get(tuple(hosts), {}),
            "floor": self.search.last_number,
        }
        return {**request, "round_robin": round_robin} if round_robin else request

    def join_request(self, host: Host, ticket: Ticket) -> JoinRequest:
        return {"secrets": self.secrets_on(host), "snapshot": self._digest, "gang_key": self.gang_key, "ticket": ticket}

    def spec_on(self, host: Host) -> Spec:
        return self._as_packaged(fit_to_target(self.job["spec"], host.site))

    def secrets_on(self, host: Host) -> dict[str, str]:
        spec = self.job["spec"]
        return {
            **secrets_of(spec.get("secrets", []), host.variables.get),
            **credentials_of(spec, host.site["backend"], host.name, host.variables.get),
            **(self.snapshot.get("secrets", {}) if self.snapshot else {}),
        }

    def _uses_inventory_hosts(self, target: Target) -> bool:
        return BACKENDS[self.first_host(target).site["backend"]].uses_inventory_hosts

    def _ring(self, target: Target) -> list[str]:
        spec = self.job["spec"]
        return controller_of(spec).ring(spec, self.call.play.groups, self.usable_hosts(target))

    def _as_packaged(self, spec: Spec) -> Spec:
        return {**spec, **self.snapshot["spec"]} if self.snapshot and "spec" in self.snapshot else spec.copy()

    @property
    def _digest(self) -> str | None:
        return self.snapshot["digest"] if self.snapshot else None
