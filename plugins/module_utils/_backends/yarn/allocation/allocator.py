"""Asking YARN for containers, and making whole gangs of them, until the run or every point of it has ended."""

from __future__ import annotations

import threading
import time
from collections import deque
from itertools import islice, takewhile

from ...._job import states
from ...._job.types import Claim, Outcome
from ...._job.units import seconds
from ...._store.store import Attempt, Run
from ...._supervisor.keeper import allow_files_for
from .. import application
from ..wire.protocol import Container, Demand
from ..wire.rpc import RpcError
from .contact import Contact
from .context import ContainerContext
from .gang import Gang
from .scheduler import token_timeout

# A NodeManager limits virtual memory too, and each thread would reserve 8 MiB.
_STACK_BYTES = 512 << 10
_EAGER_SECONDS = 5


class Allocation:
    def __init__(self, context: ContainerContext, contact: Contact) -> None:
        self._context = context
        self._contact = contact
        self._run = run = context.run
        if "memory" in run.intent and contact.scheduler.most_memory_mb:  # Only now is its queue known for sure.
            plan = run.intent["memory"]
            plan["sizes"] = sorted({min(size, contact.scheduler.most_memory_mb) for size in plan["sizes"]})
        self._nodes = run.intent["nodes"]
        self._demand = application.demand_of(run)
        self._parallel = application.gangs_at_once(run.intent)
        self._is_one_a_host = run.intent["spec"].get("nodes") == "all"
        self._waiting: deque[tuple[Run, Demand]] = deque()
        self._held: list[Container] = []
        self._unstarted: dict[Gang, int] = {}  # Each waits until its claim, at this place in the ledger, is in HDFS.
        self._gangs: list[Gang] = []
        self._idle_since = time.monotonic()
        self._eager_until = self._idle_since + _EAGER_SECONDS
        threading.stack_size(_STACK_BYTES)
        allow_files_for(self._parallel * (self._nodes + 2))

    def see_through(self) -> None:
        """When this returns, the run has its outcome in the local store, and no process of it is left."""
        run = self._run
        self._resources = self._contact.with_retries(self._context.resources)
        for part in run.tasks() if run.has_tasks else [run]:
            self._take_over(part)
        while self._gangs or (self._waiting and not run.is_cancelled() and not run.has("outcome")):
            self._form_gangs()
            self._contact.keep_up()
            self._tend_gangs()
            self._check_progress()
            self._pause()
        self._ask_for(0)
        self._contact.beat()
        run.finish((run.outcome_of_tasks() if run.has_tasks else None) or states.cancelled())

    def _take_over(self, part: Run) -> None:
        if part.has("outcome"):
            return
        attempts = part.attempts()
        if attempts:
            self._conclude(part, attempts[-1], states.failed("lost", "its application master was lost"))
        else:
            self._waiting.append((part, application.demand_of(part)))

    def _form_gangs(self) -> None:
        room = 0 if self._run.is_cancelled() or self._is_too_late() else self._parallel - len(self._gangs)
        self._take_granted()
        if self._waiting and self._waiting[0][1] != self._demand:  # A point that has climbed needs other containers.
            self._ask_for(0)
            self._demand = self._waiting[0][1]
        wanted = len(list(takewhile(lambda waiting: waiting[1] == self._demand, islice(self._waiting, room))))
        while wanted and len(self._held) >= self._nodes:
            containers, self._held = self._held[: self._nodes], self._held[self._nodes :]
            part, _ = self._waiting.popleft()
            attempt, place_in_ledger = self._claim(part)
            self._gangs.append(Gang(self._context, self._contact, part, attempt, containers, self._resources))
            self._unstarted[self._gangs[-1]] = place_in_ledger
            wanted -= 1
        self._ask_for(min(wanted, 1) if self._is_one_a_host else wanted)

    def _is_too_late(self) -> bool:
        """Whether an attempt would be warned of the token's end as soon as it began."""
        checkpoint = self._run.intent["spec"].get("checkpoint")
        return self._context.seconds_left() <= (seconds(checkpoint["before"]) if checkpoint else 0)

    def _take_granted(self) -> None:
        contact = self._contact
        # One that waits for the others can be preempted, or expire.
        candidates = [each for each in (*self._held, *contact.granted) if each.id not in contact.exits]
        contact.granted.clear()
        self._held = list({each.host: each for each in candidates}.values()) if self._is_one_a_host else candidates
        self._release(list(set(candidates) - set(self._held)))

    def _ask_for(self, gangs: int) -> None:
        count = gangs * self._nodes
        self._release(self._held[count:])
        del self._held[count:]
        self._contact.scheduler.want(self._demand, count - len(self._held))
        if self._is_one_a_host:
            self._contact.scheduler.avoid({each.host for each in self._held})

    def _release(self, containers: list[Container]) -> None:
        for container in containers:
            self._contact.scheduler.release(container)
            self._contact.exits.pop(container.id, None)

    def _claim(self, part: Run) -> tuple[Attempt, int]:
        attempt = part.attempt(len(part.attempts()) + 1)
        attempt.publish("claim", Claim(by="yarn"))
        return attempt, self._contact.note(part, attempt.number, "claim")

    def _tend_gangs(self) -> None:
        for gang in [gang for gang, position in self._unstarted.items() if position <= self._contact.ledger.copied]:
            del self._unstarted[gang]
            gang.start()
        for gang, outcome in [(gang, gang.outcome) for gang in self._gangs if gang.outcome]:
            self._gangs.remove(gang)
            self._release(gang.containers)
            self._conclude(gang.part, gang.attempt, outcome)

    def _conclude(self, part: Run, attempt: Attempt, outcome: Outcome) -> None:
        attempt.end(part.overruled(outcome))
        self._contact.note(part, attempt.number, "outcome")
        self._idle_since = time.monotonic()
        self._eager_until = self._idle_since + _EAGER_SECONDS
        outcomes = part.attempt_outcomes()
        if part.earns_attempt(outcomes) and not self._is_too_late():
            self._waiting.appendleft((part, application.demand_of(part)))
            return
        is_cut_short = self._is_too_late() and outcomes[-1].get("reason") == "timeout"
        part.finish({**outcomes[-1], "message": token_timeout()["message"]} if is_cut_short else outcomes[-1])
        if part is not self._run:
            self._contact.note(part, None, "outcome")

    def _check_progress(self) -> None:
        """Two gangs that each hold a part of what they need could wait for ever. One that holds nothing may wait."""
        trouble, timeout = self._contact.trouble, self._context.timeouts["allocate"]
        overdue = [gang for gang in self._unstarted if time.monotonic() - gang.formed_at > timeout]
        if (overdue or (self._gangs and self._contact.refusal)) and len(self._unstarted) == len(self._gangs):
            self._give_up_unstarted()
        if self._gangs or not self._waiting or self._run.has("outcome"):
            return
        if not self._held and not trouble:
            self._idle_since = time.monotonic()
        if self._contact.refusal:
            self._run.finish(states.failed("lost", str(self._contact.refusal)))
            return
        if self._is_too_late():
            outcome = token_timeout()
        elif isinstance(trouble, RpcError):
            outcome = states.failed("error", f"YARN refused the containers: {trouble}")
        elif time.monotonic() - self._idle_since > timeout:
            message = f"YARN granted {len(self._held)} of {self._nodes} containers within {timeout}s"
            outcome = states.failed("lost", f"{message}; {trouble}" if trouble else message)
        else:
            return
        self._ask_for(0)
        if self._run.has_tasks:  # Each point would wait as long again.
            self._run.finish(outcome)
        else:
            self._conclude(self._run, self._claim(self._waiting.pop()[0])[0], outcome)

    def _give_up_unstarted(self) -> None:
        for gang in self._gangs:
            self._release(gang.containers)
        self._gangs, self._unstarted = [], {}
        self._run.finish(states.failed("lost", f"an attempt could not be claimed: {self._contact.hdfs_trouble}"))

    def _pause(self) -> None:
        """Containers that can be had come at once. A long wait in the queue must not burden the ResourceManager."""
        is_eager = self._unstarted or (self._waiting and time.monotonic() < self._eager_until)
        deadline = time.monotonic() + (0.1 if is_eager else 0.5)
        while time.monotonic() < deadline and not any(gang.outcome for gang in self._gangs):
            time.sleep(0.05)
