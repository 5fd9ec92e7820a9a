"""The leader's part in getting GPUs: all that a gang needs, or none.

No host holds GPUs while it waits for another, so gangs cannot deadlock.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Collection
from typing import NamedTuple

from ...._job.words import some
from ...._store.store import Run
from ...._supervisor.loop import Loop
from ...._supervisor.messages import Order, Report, WantGpus

# Two users' gangs that have each got a part must not try again at the same moment.
_LONGEST_BACK_OFF = 0.4


class Grant(NamedTuple):
    request: int  # By which each host knows its reservation.
    indices: dict[int, list[int]]  # By node.


class _Request(NamedTuple):
    nodes: Collection[int]
    answers: dict[int, list[int]]
    then: Callable[[Grant | None], None]


class GpuBroker:
    def __init__(self, loop: Loop, run: Run, send: Callable[[int, Order], None]) -> None:
        self._loop = loop
        self._run = run
        self._send = send
        self.room: dict[int, int] = {}  # By node, how many reservations could be made now.
        self._obstacles: dict[int, str] = {}
        self._wants: dict[int, WantGpus] = {}
        self._requests: dict[int, _Request] = {}
        self._numbers = itertools.count()
        self._noted = ""

    def want(self, nodes: Collection[int], later: bool = False) -> None:
        """Stand in line on these nodes, and no longer on the others. `later` says that more will be wanted."""
        wanted = {*nodes, *(node for request in self._requests.values() for node in request.nodes)}
        for node in wanted | self._wants.keys():
            order = WantGpus(type="want_gpus", now=node in wanted, later=later and node not in wanted)
            if order != self._wants.get(node):
                self._wants[node], self.room[node] = order, 0
                self._obstacles.pop(node, None)
                self._send(node, order)

    def take(self, nodes: Collection[int], then: Callable[[Grant | None], None]) -> None:
        number = next(self._numbers)
        self._requests[number] = _Request(nodes, {}, then)
        for node in nodes:
            self.room[node] -= 1
            self._send(node, {"type": "take_gpus", "request": number})

    def release(self, grant: Grant) -> None:
        for node in grant.indices:
            self._send(node, {"type": "release_gpus", "request": grant.request})

    def hear(self, node: int, report: Report) -> None:
        if report["type"] == "gpu_room" and self._wants[node]["now"]:
            self.room[node], self._obstacles[node] = int(report["room"]), report["obstacle"]
            self._note_waiting()
        elif report["type"] == "gpus_taken" and report["request"] in self._requests:
            self._answered(report["request"], node, [int(index) for index in report["indices"]])

    def drop(self, node: int) -> None:
        self.room[node] = 0
        self._obstacles.pop(node, None)
        for number, request in list(self._requests.items()):
            if node in request.nodes:
                self._answered(number, node, [])

    def _answered(self, number: int, node: int, indices: list[int]) -> None:
        request = self._requests[number]
        if len(request.answers) == len(request.nodes):  # It is backing off.
            return
        request.answers[node] = indices
        if len(request.answers) < len(request.nodes):
            return
        grant = Grant(number, request.answers)
        if all(request.answers.values()):
            self._conclude(number, grant)
        else:
            self.release(grant)
            self._loop.after(random.uniform(0, _LONGEST_BACK_OFF), self._conclude, number, None)

    def _conclude(self, number: int, grant: Grant | None) -> None:
        """Until now the request has kept the run's place in line."""
        self._requests.pop(number).then(grant)

    def _note_waiting(self) -> None:
        hosts, count = self._run.intent["gang"]["hosts"], self._run.intent["spec"]["resources"]["gpus"]
        places = [f"{hosts[node]} ({obstacle})" for node, obstacle in sorted(self._obstacles.items()) if obstacle]
        what = "a GPU" if count == 1 else f"{count} GPUs"
        message = f"waiting for {what} on {some(places)}" if places else f"reserving {what}"
        if message != self._noted:
            self._noted = message
            try:
                self._run.note_waiting(message)
            except OSError:  # A full disk shows in the record by itself.
                self._noted = ""
