"""Where the jobs of a pipeline stand, as all its tasks and forks see it.

A pipeline goes in rounds of two tasks: one submits all that can be submitted, and one watches until there is more.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, TypedDict

from ...module_utils._job.errors import JobError, error_of_kind
from ...module_utils._job.states import FINAL
from .._jobfile.loading import LoadedJob
from .._jobfile.order import predecessors_first
from .._jobfile.snapshot import Snapshot
from .._play import Play
from .._survey import Findings


class Order(TypedDict):
    """A job that is to be submitted in this round."""

    leg: int  # Its target's place in a fall-back list.
    next_target: str | None  # Where it goes if that one takes nothing.
    hosts: list[str]
    may_start: bool
    after: dict[str, dict[str, Any]]  # Its predecessors that have a run.
    behind: list[str]  # Those that get theirs in the same call.


class Plan(TypedDict):
    orders: dict[str, Order]
    waiting: dict[str, list[str]]  # The jobs that are next, each with the predecessors on other hosts that hold it up.


class Step(TypedDict):
    """A job that has a run. Only its leader's fork writes it."""

    leader: str
    ticket: dict[str, Any]
    feed: dict[str, Any] | None  # How far it has been followed.


class Board:
    def __init__(self, findings: Findings, play: Play) -> None:
        self.findings = findings
        self.notes = findings.notes
        self.surveys = {survey.name or "": survey for survey in findings.surveys}
        self._play = play

    @cached_property
    def jobs(self) -> dict[str, LoadedJob]:
        """In the order in which they were given. For a retry, those that have run are as they were stored."""
        jobs = {name: survey.job for name, survey in self.surveys.items() if survey.job}
        for stored in self.of_all_hosts("stored"):
            jobs.update(stored)
        return jobs

    @cached_property
    def graph(self) -> dict[str, list[str]]:
        return predecessors_first({name: job["spec"] for name, job in self.jobs.items()})

    def snapshot(self, name: str) -> Snapshot | None:
        snapshot: Snapshot | None = self._frozen["snapshots"][self._frozen["places"][name]]
        return snapshot

    @cached_property
    def _frozen(self) -> dict[str, Any]:
        return dict(self.notes.read("frozen"))

    @property
    def plan(self) -> Plan:
        plan: Plan = self.notes.read("plan")
        return plan

    def has_step(self, name: str) -> bool:
        return self.notes.has(f"step {name}")

    def step(self, name: str) -> Step:
        step: Step = self.notes.read(f"step {name}")
        return step

    def put_step(self, name: str, step: Step) -> None:
        self.notes.put(f"step {name}", step)
        if step["ticket"]["record"]["state"] in FINAL:
            self.notes.put(f"ended {name}", None)

    def has_ended(self, name: str) -> bool:
        return self.notes.has(f"ended {name}")

    def first_open_leg(self, name: str) -> int:
        return int(self.notes.get(f"leg {name}") or 0)

    def pass_on(self, name: str, leg: int) -> None:
        self.notes.put(f"leg {name}", leg + 1)

    def put_error(self, error: JobError, name: str | None = None) -> None:
        """An error ends the pipeline after this round. It does not fail the task, or the host would leave the play."""
        note, message = f"errors {self._play.me}", f"{name}: {error}" if name else str(error)
        self.notes.put(note, [*(self.notes.get(note) or []), {"kind": error.kind, "message": message}])

    def errors(self) -> list[JobError]:
        return [error_of_kind(**error) for errors in self.of_all_hosts("errors") for error in errors]

    def of_all_hosts(self, note: str) -> list[Any]:
        return list(filter(None, (self.notes.get(f"{note} {host}") for host in self._play.hosts)))
