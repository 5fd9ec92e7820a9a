"""Which jobs a round submits, and where. One fork works it out for all, without a connection."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

from ...module_utils._job.errors import InvalidJob, JobError, Unreachable, error_of_kind
from ...module_utils._job.kinds import suggestion
from ...module_utils._store.after import reference_to
from .._fall_back import legs_of, open_legs
from .._jobfile.snapshot import Snapshot, source_of
from .._placement import Placement
from .._play import Play
from .._remote import Remote
from .._sending import Sender
from .._submission import Leg, Submission
from .board import Board, Order, Plan


@contextlib.contextmanager
def about(name: str) -> Iterator[None]:
    """Among several jobs, an error has to say which it is about."""
    try:
        yield
    except JobError as error:
        raise error_of_kind(error.kind, f"{name}: {error}") from None


class Planner:
    def __init__(self, remote: Remote, play: Play, board: Board, sender: Sender, again: bool) -> None:
        self._remote = remote
        self._play = play
        self._board = board
        self._sender = sender
        self._again = again

    def plan(self) -> Plan:
        """A plan with nothing to submit or to wait for ends the pipeline."""
        board, plan = self._board, Plan(orders={}, waiting={})
        if board.errors():
            return plan
        is_first = not board.notes.has("plan")
        if is_first:
            self._check_hosts_and_names()
            board.notes.put("frozen", self._frozen())
        steps = {name: board.step(name) for name in board.graph if board.has_step(name)}
        for name, predecessors in board.graph.items():
            if name not in steps and all(other in steps or other in plan["orders"] for other in predecessors):
                with about(name):
                    self._consider(name, {other: steps[other] for other in predecessors if other in steps}, plan)
        if is_first:
            self._sender.secure(board.snapshot(name) for name in board.graph if name not in plan["orders"])
        board.notes.put("plan", plan)
        return plan

    def _check_hosts_and_names(self) -> None:
        findings = self._board.findings
        for survey in findings.surveys:
            for leg in legs_of(survey, self._play):
                backends = {findings.backend_of(host) for host in survey.narrowed(leg.pool).answering()}
                if len(backends) > 1:
                    raise InvalidJob(f"{survey.name}: target: its hosts differ in jobyard_backend.")
        for survey in findings.outside:
            if not survey.sightings:
                survey.answering()
                name, where = survey.name or "", survey.target or "the play's hosts"
                advice = suggestion(name, self._board.jobs, "jobs of the file")
                raise InvalidJob(f'after: there is no job "{name}" in the file, or on {where}. {advice}')

    def _frozen(self) -> dict[str, Any]:
        """Take every snapshot before anything starts. Jobs that ship the same files share one."""
        snapshots: list[Snapshot | None] = []
        places: dict[str, int] = {}
        shared: dict[object, int] = {}
        for name in self._board.graph:
            job = self._board.jobs[name]
            is_packaged = "package" in job["spec"].get("hooks", {}) or "recipe" in job
            if is_packaged and "stored" not in job:
                self._sender.secure(snapshots[place] for place in shared.values())
                shared.clear()
            source = name if "stored" in job or "recipe" in job else source_of(job)
            if source not in shared:
                shared[source] = len(snapshots)
                with about(name):
                    snapshots.append(self._sender.freeze(job))
            places[name] = shared[source]
        return {"snapshots": snapshots, "places": places}

    def _consider(self, name: str, steps: dict[str, Any], plan: Plan) -> None:
        """`steps` holds those of the job's predecessors that have a run. The others have an order."""
        board = self._board
        records = {other: step["ticket"]["record"] for other, step in steps.items()}
        leg, next_target, placement = self._place(
            name, {other: reference_to(records[other], False) for other in records}
        )
        leader, behind = placement.hosts[0], [other for other in board.graph[name] if other not in steps]
        elsewhere = [other for other in behind if plan["orders"][other]["hosts"][0] != leader]
        if not self._remote.task.check_mode:
            elsewhere += [other for other in steps if steps[other]["leader"] != leader and not board.has_ended(other)]
        # It was placed as a job that has nothing to do, and whether that is so depends on its predecessors' runs.
        is_too_early = behind and not placement.may_start
        if elsewhere or is_too_early:
            plan["waiting"][name] = elsewhere
            return
        for host in filter(self._play.has_dropped_out, placement.hosts):
            raise Unreachable(f"{host} has dropped out of the play.")
        plan["orders"][name] = Order(
            leg=leg,
            next_target=next_target,
            hosts=placement.hosts,
            may_start=placement.may_start,
            after={other: reference_to(records[other], steps[other]["leader"] == leader) for other in steps},
            behind=behind,
        )

    def _place(self, name: str, after: dict[str, Any]) -> tuple[int, str | None, Placement]:
        board, survey, job = self._board, self._board.surveys[name], self._board.jobs[name]

        def on(leg: Leg) -> Submission:
            return Submission(self._remote, self._play, job, leg, partial(board.snapshot, name), after)

        legs = left = legs_of(survey, self._play)
        if "stored" in job:
            left = [leg for leg in legs if job["stored"]["host"] in leg.pool]
        elif legs[1:]:
            left = open_legs(legs[board.first_open_leg(name) :], survey, on(legs[0]).is_same_job, self._again)
        backend = board.findings.backend_of(survey.narrowed(left[0].pool).answering()[0])
        return legs.index(left[0]), left[1].target if left[1:] else None, on(left[0]).place(backend, self._again)
