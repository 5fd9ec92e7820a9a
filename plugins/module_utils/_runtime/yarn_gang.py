"""One attempt on YARN: have all the containers or none, lead them, and say why they ended."""

from __future__ import annotations

import contextlib
import signal
import time
from functools import partial
from typing import Any

from .._backends.host import listen
from .._backends.yarn import application, endings
from .._backends.yarn.staging import as_json, fence_seconds, part_of
from .._backends.yarn.wire.protocol import Container, Superseded
from .._backends.yarn.wire.rpc import RpcError
from .._backends.yarn.wire.tokens import credentials
from .._job import states
from .._job.errors import Unreachable
from .._job.store import Attempt
from .._supervisor.seat import Seat
from .yarn_contact import MASTER_TOKEN, Contact
from .yarn_container import saves_outputs
from .yarn_leader import LeaderProcess, LogCopy
from .yarn_place import Place

_LOOK_INTERVAL = 1.0
_EXPLANATION_PATIENCE = 10
# An append that was cut short keeps the file leased for a minute.
_LOG_PATIENCE = 90


class Gang:
    def __init__(self, place: Place, contact: Contact, attempt: Attempt) -> None:
        self._place = place
        self._run = place.run
        self._staging = place.staging
        self._contact = contact
        self._attempt = attempt
        self._demand = application.demand_of(place.run.intent)
        self._containers: list[Container] = []
        self._leader: LeaderProcess | None = None
        self._log = LogCopy(attempt.log, place.staging.hdfs, place.staging.log(attempt.number))
        self._interruption: dict[str, Any] | None = None
        self._looked_at = 0.0
        self._has_told_start = False

    def run(self) -> dict[str, Any]:
        """When this returns, no process of the attempt is left."""
        outcome = self._gather() or self._lead()
        self._contact.scheduler.want(self._demand, 0)
        for container in self._containers:
            self._contact.scheduler.release(container)
        self._contact.beat()
        return self._run.overruled(outcome)

    def _gather(self) -> dict[str, Any] | None:
        contact, count, patience = self._contact, self._run.intent["nodes"], self._place.timeouts["allocate"]
        deadline = time.monotonic() + patience
        while True:
            self._take_granted()
            contact.scheduler.want(self._demand, count - len(self._containers))
            if self._run.is_cancelled() or self._interruption:
                return self._interruption or states.cancelled()
            if len(self._containers) == count:
                return None
            if isinstance(contact.trouble, RpcError):
                return states.failed("error", f"YARN refused the containers: {contact.trouble}")
            if time.monotonic() > deadline:
                message = f"YARN granted {len(self._containers)} of {count} containers within {patience}s"
                return states.failed("lost", "; ".join(map(str, filter(None, [message, contact.trouble]))))
            self._tick(0.1)

    def _take_granted(self) -> None:
        contact, is_one_a_host = self._contact, self._run.intent["spec"].get("nodes") == "all"
        # One that waits for the others can be preempted, or expire.
        candidates = [each for each in (*self._containers, *contact.granted) if each.id not in contact.exits]
        contact.granted.clear()
        self._containers = list({each.host: each for each in candidates}.values()) if is_one_a_host else candidates
        for surplus in set(candidates) - set(self._containers):
            contact.scheduler.release(surplus)
        if is_one_a_host:
            contact.scheduler.avoid({each.host for each in self._containers})

    def _lead(self) -> dict[str, Any]:
        contact, staging, hosts = self._contact, self._staging, [each.host for each in self._containers]
        resources = contact.patiently(partial(staging.resources, self._place.described["file_system"]))
        tokens = credentials({alias: each for alias, each in self._place.tokens.items() if each.kind != MASTER_TOKEN})
        with listen(self._place.host) as listener:
            seats = {"hosts": hosts, "master": self._place.host, "port": listener.getsockname()[1]}
            contact.patiently(partial(staging.hdfs.write, staging.seats(self._attempt.number), as_json(seats)))
            seat = Seat(0, hosts, hosts, listener, master=self._place.host)
            self._leader = leader = LeaderProcess(self._run, self._attempt, seat)
        signal.signal(signal.SIGALRM, lambda *_: self._interrupt(_lost("the application master was cut off")))
        self._stay_until(time.monotonic())
        for node, container in enumerate(self._containers):
            try:
                if not self._interruption:
                    command = application.command("yarn-container", self._attempt.number, node)
                    contact.scheduler.start(container, command, resources, tokens)
                    self._tick(0)
            except (OSError, RpcError) as error:
                self._interrupt(_lost(f"the container on {container.host} could not be started: {error}"))
        while leader.is_running():
            self._tick(0.5)
            for ending in self._endings(only_by_yarn=self._attempt.has("start")):
                self._interrupt(ending)
        signal.setitimer(signal.ITIMER_REAL, 0)
        return self._conclude(leader.outcome())

    def _conclude(self, outcome: dict[str, Any] | None) -> dict[str, Any]:
        if outcome is None:
            self._contact.idle(fence_seconds(self._place.timeouts))
            outcome = _lost("the leader in the application master died")
        if outcome.get("reason") == "lost":
            outcome = {**outcome, **self._cause_of_loss()}
        elif saves_outputs(self._run.intent):
            outcome = self._with_outputs_saved(outcome)
        deadline = time.monotonic() + _LOG_PATIENCE
        while self._log.is_behind() and time.monotonic() < deadline:
            self._looked_at = 0
            self._tick(0.05)
        if self._log.is_behind():
            problem = "the end of the log could not be written to HDFS"
            outcome["message"] = "; ".join(filter(None, [outcome["message"], problem]))
        self._contact.patiently(self._tell_start)
        return outcome

    def _cause_of_loss(self) -> dict[str, Any]:
        """To the leader, a container that YARN has killed only looks lost."""
        deadline = time.monotonic() + _EXPLANATION_PATIENCE
        while not self._interruption and self._alive() and time.monotonic() < deadline:
            self._tick(0.1)
        causes = [*self._endings(only_by_yarn=True), *filter(None, [self._interruption])]
        return min(causes, key=lambda cause: cause["reason"] != "oom", default={})

    def _with_outputs_saved(self, outcome: dict[str, Any]) -> dict[str, Any]:
        deadline, nodes = float("inf"), set(range(len(self._containers)))
        while True:
            alive = self._alive()  # Looked at first: a container saves before it exits.
            unsaved = nodes - self._contact.patiently(partial(self._staging.nodes_with_outputs, self._attempt.number))
            if self._run.is_cancelled():
                deadline = min(deadline, time.monotonic() + self._place.timeouts["silence"])
            if not unsaved & alive or time.monotonic() > deadline:
                break
            self._tick(0.2)
        if not unsaved or outcome["state"] != "succeeded":
            return outcome
        cause = next(iter(self._endings(only_by_yarn=False)), _lost("it was cancelled"))
        return {**outcome, **cause, "exit_code": None, "message": f"its outputs were not saved: {cause['message']}"}

    def _alive(self) -> set[int]:
        return {node for node, each in enumerate(self._containers) if each.id not in self._contact.exits}

    def _endings(self, only_by_yarn: bool) -> list[dict[str, Any]]:
        hosts = {container.id: container.host for container in self._containers}
        return [
            {**endings.of_container(f"the container on {hosts[name]}", code, said), "failed_host": hosts[name]}
            for name, code, said in self._contact.exits.values()
            if name in hosts and code and (endings.is_by_yarn(code) or not only_by_yarn)
        ]

    def _tick(self, pause: float) -> None:
        if self._leader:
            self._leader.wait(pause)
        else:
            time.sleep(pause)
        began = time.monotonic()
        try:
            if self._contact.beat():
                self._stay_until(began)
        except Superseded:
            self._interrupt(_lost("YARN gave up the application master"))
            raise
        began = time.monotonic()
        if began - self._looked_at >= _LOOK_INTERVAL:
            self._looked_at = began
            with contextlib.suppress(Unreachable):
                if part_of(self._attempt.number, "fence") in self._contact.look():
                    self._interrupt(_lost("YARN gave up the application master"))
                    raise Superseded("Another application master has taken over.")
                self._stay_until(began)
                self._tell_start()
                self._log.copy()

    def _tell_start(self) -> None:
        start = None if self._has_told_start else self._attempt.read("start")
        if start:
            self._staging.publish(part_of(self._attempt.number, "start"), start)
            self._has_told_start = True

    def _stay_until(self, last_contact: float) -> None:
        """A master that hears from neither YARN nor HDFS may have a successor, which waits only so long."""
        if self._leader and self._leader.is_running():
            left = last_contact + self._place.timeouts["silence"] - time.monotonic()
            signal.setitimer(signal.ITIMER_REAL, max(0.01, left))

    def _interrupt(self, cause: dict[str, Any]) -> None:
        self._interruption = self._interruption or cause
        if self._leader:
            self._leader.stop()


def _lost(message: str) -> dict[str, Any]:
    return states.failed("lost", message)
