"""Finding which of several hosts hold a job, at a fraction of the cost of a module call."""

from __future__ import annotations

import copy
import json
import re
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..module_utils._backends.host.backend import Host
from ..module_utils._job.errors import Conflict, JobError, NoSuchJob, Unreachable, error_of_kind
from ..module_utils._job.states import FINAL
from ..module_utils._store.project import Project, guard
from ._jobfile.loading import LoadedJob
from ._jobfile.project import project_of
from ._notes import Notes
from ._play import Play
from ._remote import Remote
from ._shortcut import home_in_shell
from ._vetting import objection_of

_PROBE = """\
home={home}
cd -- "$home"/{place} 2>/dev/null || exit 0
for job in {names}; do (
    cd "./$job" 2>/dev/null || exit 0
    for run in $(command ls | sort -rn); do
        echo "jobyard-number $job ${{run%%.*}}"
        [ -f "$run/intent.json" ] && ! grep -qs '"withdrawn": true' "$run/outcome.json" || continue
        printf 'jobyard-intent %s ' "$job"; cat "$run/intent.json"; echo
        printf 'jobyard-outcome %s ' "$job"; cat "$run/outcome.json" 2>/dev/null; echo
        if [ ! -e "$run/outcome.json" ]; then
            IFS='"' read -r _ _ _ pid _ 2>/dev/null <"$run/receipt.json" &&
                grep -qsF "/$job/$run" "/proc/$pid/cmdline" || echo "jobyard-unattended $job $run"
        fi
        break
    done
) done
"""
_PROBED = re.compile(r"^jobyard-(number|intent|outcome|unattended) (\S+) (.*?)\r?$", re.MULTILINE)
# The script travels in one argument.
_MOST_NAMES = 1000


class Sighting(NamedTuple):
    """A job's latest run, as one host has it."""

    host: str
    number: int
    hosts: list[str]  # Empty under a scheduler, where every login node sees the same record.
    key: str | None = None
    target: str | None = None
    base_fingerprint: str | None = None  # The fingerprint, less a sweep's points.
    state: str | None = None  # None until it has ended.
    backend: str = "host"
    launch: str | None = None  # Shared by the runs that one submit has tried on a list of targets.
    listed: str | list[str] | None = None  # The job's own `target`.
    after: dict[str, Any] | None = None  # The runs that it came after.
    project: Project | None = None


def probe(remote: Remote, names: list[str], to_launch: Iterable[LoadedJob] = ()) -> dict[str, dict[str, Any]]:
    if names and remote.site["backend"] != "host":
        # Only the back end knows where a cluster's records are, and login nodes are few.
        replies = remote.call_each("job_info", {}, "one_job", {name: {"name": name} for name in names})
        return {name: _on_login_node(remote, reply) for name, reply in replies.items()}
    lines = _probed(remote, names)
    unattended = [name for name in names if "unattended" in dict(lines[name])]
    if unattended:  # Settling ends what a killed supervisor has left, which a run on other hosts would overlap.
        remote.call_each("job_info", {}, "one_job", {name: {"name": name} for name in unattended})
        lines |= _probed(remote, unattended)
    found = {name: _on_host(remote, lines[name]) for name in names}
    for spec in (job["spec"] for job in to_launch if job["spec"]["name"] in found):
        found[spec["name"]]["objection"] = objection_of(remote, spec)
    return found


def _probed(remote: Remote, names: list[str]) -> dict[str, list[tuple[str, str]]]:
    word = home_in_shell(remote.site)
    place = shlex.quote(f"jobs/{Host(remote.site).target_folder(remote.host)}")
    lines: dict[str, list[tuple[str, str]]] = {name: [] for name in names}
    for first in range(0, len(names), _MOST_NAMES):
        output = remote.shell(_PROBE.format(home=word, place=place, names=shlex.join(names[first:][:_MOST_NAMES])))
        for kind, name, value in _PROBED.findall(output):
            lines[name].append((kind, value))
    return lines


def _on_host(remote: Remote, lines: list[tuple[str, str]]) -> dict[str, Any]:
    numbers = [int(value) for kind, value in lines if kind == "number" and value.isdigit()]
    parts = {kind: _parsed(value) for kind, value in lines if kind != "number"}
    if "intent" not in parts:
        return {"floor": max(numbers, default=0), "sighting": None}
    intent = parts["intent"]
    identity: dict[str, Any] = {key: intent.get(key) for key in ("key", "target", "launch")}
    identity["base_fingerprint"] = intent.get("kin") or intent.get("fingerprint")
    identity |= {"listed": intent.get("spec", {}).get("target"), "after": intent.get("spec", {}).get("_after")}
    identity["project"] = intent.get("spec", {}).get("_project")
    hosts = intent.get("gang", {}).get("hosts") or [remote.host]
    sighting = Sighting(remote.host, numbers[-1], hosts, state=parts["outcome"].get("state"), **identity)
    return {"floor": max(numbers), "sighting": sighting}


def _on_login_node(remote: Remote, reply: dict[str, Any]) -> dict[str, Any]:
    # Slurm's login nodes share their records.
    found = {"floor": 0, "sighting": None, "speaks_for_all": remote.site["backend"] == "slurm"}
    if "error" in reply:
        if reply["error"]["kind"] != NoSuchJob.kind:
            raise error_of_kind(**reply["error"])
        return found
    record = reply["record"]
    identity = {key: record[key] for key in ("key", "target")}
    identity |= {key: reply.get(key) for key in ("launch", "listed", "after", "project")} | {
        "base_fingerprint": reply.get("kin"),
        "backend": remote.site["backend"],
    }
    identity["state"] = record["state"] if record["state"] in FINAL and not reply["ahead"] else None
    sighting = Sighting(remote.host, record["run_number"], [], **identity)
    return {**found, "floor": sighting.number, "sighting": sighting}


def _parsed(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):  # The module that is called next says what is wrong with it.
        return {}


class Findings:
    """What an earlier task of the play has found."""

    def __init__(self, folder: str, play: Play) -> None:
        self.notes = Notes(Path(folder))
        self._play = play
        self._probes: dict[str, dict[str, Any] | JobError] = {}
        subjects = self.notes.read("subjects")
        # One fork asks git for all.
        jobs = [subject["job"] for subject in subjects["jobs"] if subject["job"]]
        for job, project in zip(jobs, self.notes.once("projects", lambda: list(map(project_of, jobs))), strict=True):
            job["spec"] |= {"_project": project} if project else {}
        self.surveys = [Survey(subject, play, self._probe_of) for subject in subjects["jobs"]]
        # Jobs that those of a file of several come after, and that are not in it.
        self.outside = [Survey(subject, play, self._probe_of) for subject in subjects["outside"]]

    def backend_of(self, host: str) -> str:
        return str(self._probe_of(host)["backend"])

    def _probe_of(self, host: str) -> dict[str, Any]:
        if host not in self._probes:
            try:
                if self._play.has_dropped_out(host) and not self.notes.has(f"probe {host}"):
                    raise Unreachable(f"{host} has dropped out of the play.")
                self._probes[host] = self.notes.wait(f"probe {host}", host)
            except JobError as error:
                self._probes[host] = error
        found = self._probes[host]
        if isinstance(found, JobError):
            raise found
        return found


def scope_of(surveys: list[Survey], play: Play) -> dict[str, Any]:
    """What a call that reads or controls these jobs adds to its request. A module's job has no survey."""
    return {
        "projects": {survey.name: survey.project for survey in surveys if survey.project},
        "is_only_host": all(len(pool) == 1 for pool in [survey.pool for survey in surveys] or [play.hosts]),
    }


def is_sought(subject: dict[str, Any], pool: list[str]) -> bool:
    """With one host, the call that acts on the job finds it."""
    return subject["name"] is not None and (len(pool) > 1 or subject.get("must_exist", False))


class Survey:
    """What has been found of one job."""

    def __init__(self, subject: dict[str, Any], play: Play, probe_of: Callable[[str], dict[str, Any]]) -> None:
        self.job: LoadedJob | None = subject["job"]
        self.name: str | None = subject["name"]
        self.target: str | list[str] | None = subject["target"]
        self.pool = play.pool(self.target)
        self.floor = 0
        self.silences: dict[str, JobError] = {}
        self._spokesmen: list[str] = []
        self.sightings: list[Sighting] = []
        self.project: Project | None = self.job["spec"].get("_project") if self.job else None
        self.objections: dict[str, dict[str, str]] = {}  # By host, why it could not join a gang that replaces another.
        self.was_needed = is_sought(subject, self.pool)
        for host in self.pool if self.was_needed else []:
            try:
                self._take(host, probe_of(host)["found"][self.name])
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

    def _take(self, host: str, found: dict[str, Any]) -> None:
        self.floor = max(self.floor, found["floor"])
        if found.get("speaks_for_all"):
            self._spokesmen.append(host)
        if found.get("objection"):
            self.objections[host] = found["objection"]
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
        guard(self.name or "", self.project, [chosen[0].project])
        if not chosen[0].hosts:
            return chosen[0].host, [chosen[0].host]
        others = {match.key for match in matches} - {chosen[0].key}
        return chosen[0].host, [sighting.host for sighting in self.sightings if sighting.key not in others]

    def to_act_on(self, operation: str) -> list[str]:
        """The holders. Only one knows that an active job is not to be removed, and the others could purge its files."""
        reader, holders = self.holders()
        is_active = any(sighting.host == reader and sighting.state is None for sighting in self.sightings)
        return [reader] if operation == "remove" and is_active else holders

    def members_of_latest(self) -> list[str]:
        """The holders, less those that have only an earlier run."""
        reader, holders = self.holders()
        latest = {sighting.host: sighting.key for sighting in self.sightings}
        return [host for host in holders if latest.get(host) == latest.get(reader)]
