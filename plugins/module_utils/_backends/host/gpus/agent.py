"""A run's part on one host in getting GPUs. It stands in line, tells the leader of room, and reserves when told to."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from ...._job.errors import Unavailable
from ...._job.types import Gpu
from ...._job.words import some
from ...._machine.gpus import Computing
from ...._store.store import Run
from ...._supervisor.loop import Loop
from ...._supervisor.messages import GpuRoom, Order, Ports, Report
from .claims import Claims, Holder, Reservation, Tickets, Waiter, reserve
from .overview import holder_of
from .process_query import ProcessQuery

_GLANCE = 0.1
_LONGEST_GLANCE = 3.0
_SHORTEST_QUERY_PAUSE = 0.25
_LONGEST_QUERY_PAUSE = 5.0


class GpuAgent:
    def __init__(self, loop: Loop, run: Run, report: Callable[[Report], None]) -> None:
        intent = run.intent
        self._loop = loop
        self._report = report
        self._job = intent["name"]
        self._pool = intent["gpu_pool"]
        self._count = intent["spec"]["resources"]["gpus"]
        self._waiter = Waiter(self._pool["arrival"], intent["key"][:8], intent["gang"]["node"], self._count)
        self._tickets = Tickets(self._waiter)
        self._is_wanted = False
        self._reported: GpuRoom | None = None
        self._requests: list[int] = []  # Those that await the query's answer.
        self._reservations: dict[int, Reservation] = {}
        self._query: ProcessQuery | None = None
        self._asked_at = 0.0
        self._query_pause = _SHORTEST_QUERY_PAUSE
        self._strangers: dict[str, Computing] = {}  # Who computes without a reservation.
        self._trouble = ""
        self.has_stopped = False
        if self._waiter.node and not self._pool["is_queued"]:  # Its leader may not get round to it before a later job.
            self._tickets.keep_for(self._pool["gpus"])
            run.note_waiting("waiting for GPUs")
        self._glance()

    def obey(self, order: Order) -> None:
        if self.has_stopped:
            return
        if order["type"] == "want_gpus":
            self._want(order["now"], order["later"])
        elif order["type"] == "take_gpus":
            self._requests.append(int(order["request"]))
            self._ask()
        elif order["type"] == "release_gpus" and order["request"] in self._reservations:
            self.hand_over(order["request"]).close()

    def hand_over(self, request: int) -> Reservation:
        return self._reservations.pop(request)

    def look(self) -> None:
        if self._is_wanted:
            self._tell_room()

    def stop(self) -> None:
        """What it has reserved stays so."""
        self.has_stopped, self._is_wanted = True, False
        self._tickets.keep_for([])
        if self._query:
            self._query.abandon()
            self._query = None

    def set_paused(self, paused: bool) -> None:
        """It has no log."""

    def greeting(self) -> Ports:
        return {}

    def _want(self, now: bool, later: bool) -> None:
        self._is_wanted, self._reported = now, None
        if now:
            self._tell_room()
        else:  # A sweep that is at its `parallel` keeps its place only for the GPUs that it has.
            claims, own = Claims(), Holder(os.getuid(), self._job)
            self._tickets.keep_for([gpu for gpu in self._pool["gpus"] if later and claims.holder(gpu) == own])

    def _glance(self) -> None:
        ahead = self._tell_room() if self._is_wanted else 0
        # Each glance reads every claim on the machine, so those far back in a long line look seldom.
        self._loop.after(min(_GLANCE * (1 + ahead // len(self._pool["gpus"])), _LONGEST_GLANCE), self._glance)

    def _tell_room(self) -> int:
        """Returns how many jobs are ahead."""
        self._tickets.keep_for(self._pool["gpus"])
        claims = Claims()
        offered = self._offered(claims)
        free = [] if self._trouble else [gpu for gpu in offered if gpu["uuid"] not in self._strangers]
        if len(free) < len(offered) and time.monotonic() > self._asked_at + self._query_pause:
            self._query_pause = min(1.5 * self._query_pause, _LONGEST_QUERY_PAUSE)
            self._ask()
        ahead = len({waiter for gpu in self._pool["gpus"] for waiter in claims.ahead_of(self._waiter, gpu)})
        room = max(0, len(free) // self._count - len(self._requests))
        report = GpuRoom(type="gpu_room", room=room, obstacle="" if room else self._obstacle(claims, ahead))
        if report != self._reported:
            self._reported = report
            self._report(report)
        return ahead

    def _offered(self, claims: Claims) -> list[Gpu]:
        unheld = [gpu for gpu in self._pool["gpus"] if gpu["uuid"] not in claims.locked]
        return [gpu for gpu in unheld if not claims.ahead_of(self._waiter, gpu)]

    def _obstacle(self, claims: Claims, ahead: int) -> str:
        if self._trouble or self._requests:
            return self._trouble
        holders = [holder for gpu in self._pool["gpus"] if (holder := holder_of(gpu, claims, self._strangers))]
        parts = [f"{len(self._pool['gpus']) - len(holders)} of {len(self._pool['gpus'])} free"]
        if holders:
            parts.append(f"in use by {some(list(dict.fromkeys(holders)))}")
        if ahead:
            parts.append("1 earlier job waits" if ahead == 1 else f"{ahead} earlier jobs wait")
        return "; ".join(parts)

    def _ask(self) -> None:
        if not self._query:
            locked = Claims().locked
            self._asked_at = time.monotonic()
            self._query = ProcessQuery(self._loop, self._pool, lambda found: self._take(found, locked))

    def _take(self, found: dict[str, Computing] | Unavailable, were_locked: set[str]) -> None:
        self._query, claims = None, Claims()
        if isinstance(found, Unavailable):
            self._trouble, free = str(found), []
        else:
            # A job that has ended during the query may be in its answer, and is no stranger.
            strangers = {uuid: each for uuid, each in found.items() if uuid not in were_locked | claims.locked}
            if strangers != self._strangers:
                self._query_pause = _SHORTEST_QUERY_PAUSE
            self._trouble, self._strangers = "", strangers
            free = [gpu for gpu in self._offered(claims) if gpu["uuid"] not in found]
        requests, self._requests, self._reported = self._requests, [], None
        for request in requests:
            reservation = reserve(free, self._count, self._job)
            if reservation:
                self._reservations[request] = reservation
            indices = [gpu["index"] for gpu in reservation.gpus] if reservation else []
            self._report({"type": "gpus_taken", "request": request, "indices": indices})
        self.look()
