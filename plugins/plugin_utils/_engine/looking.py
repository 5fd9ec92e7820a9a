"""Finding which of a target's hosts hold a job."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...module_utils._backends.registry import BACKENDS
from ...module_utils._job.errors import Conflict, NoConnection, NoSuchJob
from ...module_utils._job.messages import LOOK, JobRequest, LookReply, Request, Sighting
from ...module_utils._store.project import Project, guard
from .host import checked
from .play import Call, by_host
from .targets import hosts_in_play
from .threads import on_each


class Subject(NamedTuple):
    """A job that a call is about."""

    name: str
    target: str | list[str] | None
    project: Project | None = None


@dataclass
class Search:
    """What the hosts of a job's target have said of it."""

    subject: Subject
    hosts: list[str]
    was_asked: bool = False
    sightings: list[Sighting] = field(default_factory=list)
    silences: dict[str, NoConnection] = field(default_factory=dict)
    last_number: int = 0  # The highest run number that any of them has used.
    speaking_for_all: set[str] = field(default_factory=set)  # Those that see the others' records too.

    def on(self, hosts: list[str]) -> Search:
        """The part that is about some of the hosts."""
        return replace(
            self,
            hosts=hosts,
            sightings=[sighting for sighting in self.sightings if sighting["host"] in hosts],
            silences={host: error for host, error in self.silences.items() if host in hosts},
        )

    def answering(self) -> list[str]:
        """Raises unless their answers cover all the target's records."""
        hosts = [host for host in self.hosts if host not in self.silences]
        if self.silences and self.speaking_for_all.isdisjoint(hosts):
            raise next(iter(self.silences.values()))
        return hosts

    def matches(self) -> list[Sighting]:
        """One sighting for each separate job of this name, its leader's where there is one."""
        by_key: dict[str | None, Sighting] = {}
        for sighting in self.sightings:
            is_leaders = [sighting["host"]] == sighting["hosts"][:1]
            if (sighting["key"] not in by_key or is_leaders) and not self._is_superseded(sighting):
                by_key[sighting["key"]] = sighting
        return list(by_key.values())

    def _is_superseded(self, sighting: Sighting) -> bool:
        later = [other for other in self.sightings if other["number"] > sighting["number"]]
        return any(
            other["host"] in sighting["hosts"]
            or other["target"] == sighting["target"]
            or (sighting["target"] in other["fall_backs"] and sighting["ended_as"] is not None)
            for other in later
        )

    def reader(self) -> str:
        """The host to ask about the one job of this name."""
        return self._chosen()["host"] if self.was_asked else self.hosts[0]

    def holders(self) -> list[str]:
        """All hosts that hold a part of that job, of any of its runs."""
        if not self.was_asked:
            return self.hosts
        chosen = self._chosen()
        if not chosen["hosts"]:
            return [chosen["host"]]
        of_other_jobs = {match["key"] for match in self.matches()} - {chosen["key"]}
        return [sighting["host"] for sighting in self.sightings if sighting["key"] not in of_other_jobs]

    def members_of_latest(self) -> list[str]:
        """The holders, less those that have only an earlier run."""
        keys = {sighting["host"]: sighting["key"] for sighting in self.sightings}
        latest = keys.get(self.reader())
        return [host for host in self.holders() if keys.get(host) == latest]

    def is_active(self) -> bool:
        return self.was_asked and self._chosen()["ended_as"] is None

    def _chosen(self) -> Sighting:
        name, target, project = self.subject
        matches = self.matches()
        chosen = [match for match in matches if match["target"] == target] or matches
        if not chosen:
            named = " or ".join(target) if isinstance(target, list) else target
            usual = (
                "localhost or the hosts that set jobyard_backend. `jobyard list` shows their jobs. "
                "For another host, give -t, or target= in Python"
            )
            raise next(iter(self.silences.values()), NoSuchJob(f'There is no job "{name}" on {named or usual}.'))
        if isinstance(target, list):
            chosen = [latest_of(chosen)]
        if len(chosen) > 1:
            targets = ", ".join(match["target"] or match["host"] for match in chosen)
            raise Conflict(f'There is a job "{name}" on each of {targets}. Choose one with -t, or target= in Python.')
        guard(name, project, [chosen[0]["project"]])
        return chosen[0]


def latest_of(sightings: list[Sighting]) -> Sighting:
    """An active run counts for more than any that has ended."""
    return max(sightings, key=lambda sighting: (sighting["ended_as"] is None, sighting["number"]))


def look_for(
    call: Call, subjects: Iterable[Subject], on_single_hosts: bool = False, deadline: float | None = None
) -> list[Search]:
    """Ask all hosts at once. Where a target is one host, the request that acts on the job will find it anyway."""
    searches = [Search(subject, hosts_in_play(subject.target, call.play.groups, call.hosts)) for subject in subjects]
    for search in searches:
        search.was_asked = on_single_hosts or len(search.hosts) > 1
        if search.was_asked:
            # Of hosts that share their records the first is used, so it should be one that runs the task.
            search.hosts.sort(key=lambda host: host in call.play.idle)
    asked = [search for search in searches if search.was_asked]
    names = by_host((host, search.subject.name) for search in asked for host in search.hosts)

    def ask(host: str) -> dict[str, LookReply]:
        replies = call.play.host(host).ask_each(LOOK, {name: JobRequest(name=name) for name in names[host]}, deadline)
        return {name: checked(reply) for name, reply in replies.items()}

    answers = on_each(names, ask)
    for answer in answers.values():
        error = answer.exception()
        if isinstance(error, NoConnection):
            call.report.error(error, is_minor=True)
    for search in asked:
        for host in search.hosts:
            try:
                look = answers[host].result()[search.subject.name]
            except NoConnection as error:
                if host not in call.play.idle:  # As with --limit, the user may have left it out because it is down.
                    search.silences[host] = error
                continue
            search.last_number = max(search.last_number, look["last_number"])
            if look["sighting"]:
                search.sightings.append(look["sighting"])
            if BACKENDS[call.play.host(host).site["backend"]].hosts_share_records:
                search.speaking_for_all.add(host)
    return searches


def submitted(searches: list[Search], hosts_of: Callable[[Search], list[str]]) -> dict[str, list[str]]:
    """Each host's jobs, by name. Of several jobs, those that have not been submitted are left out."""
    pairs = []
    for search in searches:
        try:
            pairs += [(host, search.subject.name) for host in hosts_of(search)]
        except NoSuchJob:
            if len(searches) == 1:
                raise
    return by_host(pairs)


def add_scope(request: Request, call: Call, searches: list[Search]) -> None:
    """What a request that reads or controls these jobs has to say besides."""
    request["projects"] = {each.subject.name: each.subject.project for each in searches if each.subject.project}
    request["is_only_host"] = call.is_whole_target and all(len(search.hosts) == 1 for search in searches)
