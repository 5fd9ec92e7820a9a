"""Before each attempt of a job that asks for GPUs, its hosts wait together until all have theirs."""

from __future__ import annotations

import signal
from collections.abc import Callable
from functools import partial

from ...._job import states
from ...._job.typed import known
from ...._job.types import Outcome
from ...._store.store import Attempt, Run
from ...._supervisor.follower import Follower
from ...._supervisor.loop import Loop
from ...._supervisor.membership import Membership
from ...._supervisor.messages import Order, Report
from ..gathering import Gathering, membership_of_all
from .agent import GpuAgent
from .broker import GpuBroker, Grant
from .claims import Reservation
from .holding import take_part_holding


def take_part_with_gpus(run: Run, attempt: Attempt, membership: Membership) -> tuple[Outcome, bool | None]:
    of_all = membership_of_all(run.intent["gang"], membership.listener)
    waiting = _LeadersWait(run, of_all) if of_all.leads else _FollowersWait(run, of_all)
    outcome, again = waiting.wait()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Nobody reads the first loop's signals any more.
    if outcome["state"] != "succeeded":
        return outcome, again
    return take_part_holding(run, attempt, membership, waiting.indices, waiting.reservation.sockets)


class _FollowersWait:
    def __init__(self, run: Run, membership: Membership) -> None:
        self._run = run
        self._node = membership.node
        self._request: int | None = None
        self._follower = Follower(run, membership, on_start=lambda: None, runner=self._make_agent)
        self.reservation = Reservation([], [])
        self.indices: dict[int, list[int]] = {}

    def _make_agent(self, loop: Loop, report: Callable[[Report], None]) -> GpuAgent:
        def note(message: Report) -> None:
            if message["type"] == "gpus_taken":
                self._request, self.indices = message["request"], {self._node: message["indices"]}
            report(message)

        self._agent = GpuAgent(loop, self._run, note)
        return self._agent

    def wait(self) -> tuple[Outcome, bool | None]:
        outcome, again = self._follower.follow()
        if outcome["state"] == "succeeded" and self._request is not None:
            self.reservation = self._agent.hand_over(self._request)
        return outcome, again


class _LeadersWait:
    def __init__(self, run: Run, membership: Membership) -> None:
        self._run = run
        self._loop = Loop()
        self._agent = GpuAgent(self._loop, run, partial(self._loop.after, 0, self._hear, 0))
        self._broker = GpuBroker(self._loop, run, self._send)
        self._gathering = Gathering(self._loop, run, membership, self._hear, self._lose, self._end)
        procs = run.intent["gang"].get("procs") or [1] * len(membership.hosts)
        self._nodes = [node for node, count in enumerate(procs) if count]
        self._is_taking = False
        self._termination: Outcome | None = None  # It counts even after the grant.
        self._ending: Outcome | None = None
        self.reservation = Reservation([], [])
        self.indices: dict[int, list[int]] = {}

    def wait(self) -> tuple[Outcome, bool | None]:
        self._loop.on_signal(signal.SIGTERM, self._terminated)
        self._loop.every(0.25, self._check_cancel)
        self._broker.want({0} & set(self._nodes))  # Its place in line does not wait for the others to join.
        self._gathering.begin(partial(self._broker.want, self._nodes))
        self._loop.run_until(lambda: self._ending is not None)
        self._agent.stop()
        outcome = self._run.overruled(known(self._ending))
        again = outcome["state"] == "succeeded" or self._run.earns_attempt([*self._run.attempt_outcomes(), outcome])
        self._gathering.dismiss(outcome, again)
        return self._termination or outcome, None

    def _terminated(self) -> None:
        self._termination = self._gathering.loss(0, "the supervisor on {} was told to stop")
        self._end(self._termination)

    def _send(self, node: int, order: Order) -> None:
        if node:
            self._gathering.send(node, order)
        else:
            self._agent.obey(order)

    def _hear(self, node: int, report: Report) -> None:
        self._broker.hear(node, report)
        self._take_if_free()

    def _take_if_free(self) -> None:
        if not (self._is_taking or self._ending) and all(self._broker.room.get(node) for node in self._nodes):
            self._is_taking = True
            self._broker.take(self._nodes, self._taken)

    def _taken(self, grant: Grant | None) -> None:
        self._is_taking = False
        if not grant:
            self._take_if_free()
        elif not self._ending:
            self.indices, self._ending = grant.indices, states.succeeded()
            if 0 in grant.indices:
                self.reservation = self._agent.hand_over(grant.request)

    def _lose(self, node: int) -> None:
        self._end(self._gathering.loss(node, "{} was lost while the job waited for GPUs"))

    def _check_cancel(self) -> None:
        if self._run.is_cancelled():
            self._end(states.cancelled())

    def _end(self, outcome: Outcome) -> None:
        self._ending = self._ending or outcome
