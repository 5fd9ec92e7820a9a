"""Finding which of several hosts hold a job, at a fraction of the cost of a module call."""

from __future__ import annotations

import copy
import json
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from ..module_utils._backends.host import Host
from ..module_utils._job.errors import Conflict, JobError, NoSuchJob, Unreachable
from ..module_utils._job.states import FINAL
from ._job_file import Job
from ._notes import Notes
from ._play import Play
from ._remote import Remote

_PROBE = """\
cd && cd -- {home}/{job} 2>/dev/null || exit 0
for run in $(command ls | sort -rn); do
    echo "jobyard-number ${{run%%.*}}"
    [ -f "$run/intent.json" ] && ! grep -qs '"withdrawn": true' "$run/outcome.json" || continue
    printf 'jobyard-intent '; cat "$run/intent.json"; echo
    printf 'jobyard-outcome '; cat "$run/outcome.json" 2>/dev/null; echo
    break
done
"""


class Sighting(NamedTuple):
    """A job's latest run, as one host has it."""

    host: str
    number: int
    hosts: list[str]  # Empty under a scheduler, where every login node sees the same record.
    key: str | None = None
    target: str | None = None
    fingerprint: str | None = None
    state: str | None = None  # None until it has ended.
    backend: str = "host"
    launch: str | None = None  # Shared by the runs that one submit has tried on a list of targets.
    listed: str | list[str] | None = None  # The job's own `target`.


def probe(remote: Remote, name: str) -> dict[str, Any]:
    if remote.site["backend"] != "host":
        return _ask_login_node(remote, name)
    home = remote.site.get("home")
    if home is None:
        word = '"${JOBYARD_HOME:-.jobyard}"'
    else:
        word = "./" + shlex.quote(home[2:]) if home == "~" or home.startswith("~/") else shlex.quote(home)
    output = remote.shell(
        _PROBE.format(home=word, job=shlex.quote(f"jobs/{Host(remote.site).place(remote.host)}/{name}"))
    )
    lines = [
        line.removeprefix("jobyard-").partition(" ") for line in output.splitlines() if line.startswith("jobyard-")
    ]
    numbers = [int(value) for kind, _, value in lines if kind == "number" and value.isdigit()]
    parts = {kind: _parsed(value) for kind, _, value in lines if kind != "number"}
    if "intent" not in parts:
        return {"floor": max(numbers, default=0), "sighting": None}
    intent = parts["intent"]
    identity: dict[str, Any] = {key: intent.get(key) for key in ("key", "target", "fingerprint", "launch")}
    identity["listed"] = intent.get("spec", {}).get("target")
    hosts = intent.get("gang", {}).get("hosts") or [remote.host]
    sighting = Sighting(remote.host, numbers[-1], hosts, state=parts["outcome"].get("state"), **identity)
    return {"floor": max(numbers), "sighting": sighting}


def _ask_login_node(remote: Remote, name: str) -> dict[str, Any]:
    """Only the back end knows where a cluster's records are, and login nodes are few."""
    # Slurm's login nodes share their records.
    found = {"floor": 0, "sighting": None, "speaks_for_all": remote.site["backend"] == "slurm"}
    try:
        reply = remote.call("job_info", {}, "one_job", name=name)
    except NoSuchJob:
        return found
    record = reply["record"]
    identity = {key: record[key] for key in ("key", "target", "fingerprint")}
    identity |= {"launch": reply.get("launch"), "listed": reply.get("listed"), "backend": remote.site["backend"]}
    identity["state"] = record["state"] if record["state"] in FINAL and not reply["ahead"] else None
    sighting = Sighting(remote.host, record["run_number"], [], **identity)
    return {**found, "floor": sighting.number, "sighting": sighting}


def _parsed(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):  # The module that is called next says what is wrong with it.
        return {}


class Survey:
    """What an earlier task of the play has found."""

    def __init__(self, folder: str, play: Play) -> None:
        self.notes = Notes(Path(folder))
        subject = self.notes.read("subject")
        self.job: Job | None = subject["job"]
        self.name: str | None = subject["name"]
        self.target: str | list[str] | None = subject["target"]
        self.pool = play.pool(self.target)
        self.floor = 0
        self.silences: dict[str, JobError] = {}
        self._spokesmen: list[str] = []
        self.sightings: list[Sighting] = []
        self.was_needed = len(self.pool) > 1 and self.name is not None
        for host in self.pool if self.was_needed else []:
            try:
                self._take(host, play)
            except JobError as error:
                self.silences[host] = error

    def narrowed(self, pool: list[str]) -> Survey:
        """The part that is about one of a list of targets."""
        part = copy.copy(self)
        part.pool = pool
        part.silences = {host: error for host, error in self.silences.items() if host in pool}
        part.sightings = [sighting for sighting in self.sightings if sighting.host in pool]
        return part

    def answering(self) -> list[str]:
        """Raises unless their answers cover all the target's records."""
        hosts = [host for host in self.pool if host not in self.silences]
        if self.silences and not set(hosts).intersection(self._spokesmen):
            raise next(iter(self.silences.values()))
        return hosts

    def _take(self, host: str, play: Play) -> None:
        if play.has_dropped_out(host) and not self.notes.has(f"probe {host}"):
            raise Unreachable(f"{host} has dropped out of the play.")
        found = self.notes.wait(f"probe {host}", host)
        self.floor = max(self.floor, found["floor"])
        if found.get("speaks_for_all"):
            self._spokesmen.append(host)
        if found["sighting"]:
            self.sightings.append(Sighting(*found["sighting"]))

    def matches(self) -> list[Sighting]:
        """One sighting for each separate job of this name, its leader's where there is one."""
        by_run: dict[str | None, Sighting] = {}
        for sighting in self.sightings:
            is_new = sighting.key not in by_run or [sighting.host] == sighting.hosts[:1]
            if is_new and not self._is_superseded(sighting):
                by_run[sighting.key] = sighting
        return list(by_run.values())

    def _is_superseded(self, sighting: Sighting) -> bool:
        return any(
            other.host in sighting.hosts
            or other.target == sighting.target
            or (isinstance(other.listed, list) and sighting.target in other.listed and sighting.state is not None)
            for other in self.sightings
            if other.number > sighting.number
        )

    def holders(self) -> tuple[str, list[str]]:
        """The host to ask about the one job of this name, and all that hold a part of it."""
        if not self.was_needed:
            return self.pool[0], self.pool
        matches = self.matches()
        chosen = [match for match in matches if match.target == self.target] or matches
        if isinstance(self.target, list):
            chosen = sorted(chosen, key=lambda match: (match.state is None, match.number))[-1:]
        if len(chosen) > 1:
            targets = ", ".join(str(match.target or match.host) for match in chosen)
            raise Conflict(f'There is a job "{self.name}" on each of {targets}. Choose one with -t.')
        if not chosen:
            named = " or ".join(self.target) if isinstance(self.target, list) else self.target
            where = f"on {named}." if named else "on localhost or the hosts that set jobyard_backend. Give -t."
            raise next(iter(self.silences.values()), NoSuchJob(f'There is no job "{self.name}" {where}'))
        if not chosen[0].hosts:
            return chosen[0].host, [chosen[0].host]
        others = {match.key for match in matches} - {chosen[0].key}
        return chosen[0].host, [sighting.host for sighting in self.sightings if sighting.key not in others]

    def members_of_latest(self) -> list[str]:
        """The holders, less those that have only an earlier run."""
        reader, holders = self.holders()
        latest = {sighting.host: sighting.key for sighting in self.sightings}
        return [host for host in holders if latest.get(host) == latest.get(reader)]
