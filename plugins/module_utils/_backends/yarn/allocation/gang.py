"""One attempt on YARN, in a thread of the master: start its containers, lead them, and say why they ended."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from functools import partial

from ...._job import states
from ...._job.errors import Unreachable
from ...._job.types import MetricsReading, Outcome
from ...._machine import network
from ...._store import metrics, samples
from ...._store.store import Attempt, Run
from ...._supervisor.attempt import take_part
from ...._supervisor.membership import Membership
from .. import application, endings
from ..staging import as_json, fence_seconds
from ..types import Members
from ..wire.protocol import Container, Resource
from ..wire.rpc import RpcError
from ..wire.tokens import credentials
from .contact import MASTER_TOKEN, Contact
from .container import saves_outputs
from .context import TIMEOUT, ContainerContext, with_retries
from .growing_copy import GrowingCopy
from .scheduler import YarnScheduler, token_timeout

_LOG_INTERVAL = 1.0
_EXPLANATION_TIMEOUT = 10
_METRICS_INTERVAL = 300  # At most. The ledger only grows, so a long attempt's metrics go there less and less often.


class Gang:
    def __init__(
        self,
        context: ContainerContext,
        contact: Contact,
        part: Run,
        attempt: Attempt,
        containers: list[Container],
        resources: dict[str, Resource],
    ) -> None:
        self.part = part
        self.attempt = attempt
        self.containers = containers
        self.outcome: Outcome | None = None  # Once it is set, no process of the attempt is left.
        self.formed_at = time.monotonic()
        self._context = context
        self._contact = contact
        self._resources = resources
        self._staging = context.staging.of(part)
        self._log = GrowingCopy(attempt.log, self._staging.hdfs, self._staging.log(attempt.number))
        self._scheduler = YarnScheduler(context, contact, attempt, containers)
        self._verdict: Outcome | None = None
        self._cause: Outcome | None = None  # What has made the master stop the leader.
        self._has_noted_start = False
        self._noted_samples = 0
        self._noted_metrics: MetricsReading | None = None
        self._metrics_due_at = 0.0

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        try:
            self._lead()
        except Exception as error:  # Whatever it was, the master must not wait for this gang for ever.
            sys.excepthook(*sys.exc_info())
            self._cause = _lost(f"the application master could not lead it: {error}")
        if self._verdict is None:
            time.sleep(fence_seconds(self._context.timeouts))
        self.outcome = self._completed(self._verdict or self._cause or _lost("its leader died"))

    def _lead(self) -> None:
        """The leader has its own thread: calls to YARN and HDFS can block for longer than it may be silent."""
        hosts, master = [each.host for each in self.containers], self._context.host
        with network.listen(master, hosts) as listener:
            listens_on, port = listener.getsockname()[:2]
            members = as_json(Members(hosts=hosts, master=master, port=port, listens_on=listens_on))
            with_retries(
                partial(self._staging.hdfs.write, self._staging.members(self.attempt.number), members), TIMEOUT
            )
            membership = Membership(
                0, hosts, hosts, listener, master=master, scheduler=self._scheduler, interruption=self._interruption
            )
            leader = threading.Thread(target=self._be_leader, args=[membership], daemon=True)
            leader.start()
            self._start_containers()
            while leader.is_alive():
                leader.join(_LOG_INTERVAL)
                self._note_progress()
                self._note_live_metrics()
                with contextlib.suppress(Unreachable):
                    self._log.catch_up()

    def _be_leader(self, membership: Membership) -> None:
        self._verdict = take_part(self.part, self.attempt, membership)[0]

    def _start_containers(self) -> None:
        tokens = credentials({alias: each for alias, each in self._context.tokens.items() if each.kind != MASTER_TOKEN})
        task = [] if self.part.task is None else [self.part.task]
        for node, container in enumerate(self.containers):
            command = application.command("yarn-container", self.attempt.number, node, *task)
            try:
                self._start_container(container, command, tokens)
            except (OSError, RpcError) as error:
                self._cause = _lost(f"the container on {container.host} could not be started: {error}")

    def _start_container(self, container: Container, command: str, tokens: bytes) -> None:
        """Its NodeManager may be restarting."""
        deadline = time.monotonic() + self._context.timeouts["arrive"]
        while not self._cause and not self._verdict:
            try:
                self._contact.scheduler.start(container, command, self._resources, tokens)
                return
            except OSError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(1)

    def _interruption(self) -> Outcome | None:
        # Once the ranks run, the leader itself notices a container that ends without YARN's doing.
        causes = self._endings(only_by_yarn=self.attempt.has("start"))
        if self._contact.is_cut_off():
            causes.append(_lost("the application master was cut off from YARN and HDFS"))
        if self._contact.refusal:
            causes.append(_lost(str(self._contact.refusal)))
        if self._context.seconds_left() <= 0:
            causes.append(token_timeout())
        self._cause = self._cause or next(iter(causes), None)
        return self._cause

    def _note_progress(self) -> None:
        if not self._has_noted_start and self.attempt.has("start"):
            self._has_noted_start = True
            self._contact.note(self.part, self.attempt.number, "start")
        while self.attempt.has(samples.part_name(self._noted_samples + 1)):
            self._noted_samples += 1
            self._contact.note(self.part, self.attempt.number, samples.part_name(self._noted_samples))

    def _note_live_metrics(self) -> None:
        now = time.monotonic()
        reading = self.attempt.read(metrics.LIVE, MetricsReading) if now >= self._metrics_due_at else None
        if reading and reading != self._noted_metrics:
            self._noted_metrics = reading
            self._metrics_due_at = now + min((now - self.formed_at) / 20, _METRICS_INTERVAL)
            self._contact.note(self.part, self.attempt.number, metrics.LIVE, reading)

    def _completed(self, outcome: Outcome) -> Outcome:
        self._note_progress()
        for name in filter(self.attempt.has, (metrics.LIVE, metrics.LAST, metrics.CURVES)):
            self._contact.note(self.part, self.attempt.number, name)
        try:
            if outcome.get("reason") == "lost" and outcome.get("exit_code") is None:
                cause = self._cause_of_loss()
                outcome = {**outcome, **cause} if cause else outcome
            elif saves_outputs(self.part.intent):
                outcome = self._with_outputs_saved(outcome)
            elif self.part.intent.get("is_job_dir_open"):
                self._await_containers(self._context.timeouts["arrive"])  # They open what the ranks have written.
        except Unreachable as error:
            outcome = {**outcome, **_lost(f"its outputs were not saved: {error}"), "exit_code": None}
        try:
            with_retries(self._log.catch_up, TIMEOUT)
        except Unreachable as error:
            outcome["message"] = "; ".join(filter(None, [outcome["message"], f"the end of the log was lost: {error}"]))
        self.attempt.log.unlink(missing_ok=True)
        return outcome

    def _cause_of_loss(self) -> Outcome | None:
        """To the leader, a container that YARN has killed only looks lost."""
        deadline = time.monotonic() + _EXPLANATION_TIMEOUT
        while not self._cause and self._alive() and time.monotonic() < deadline:
            time.sleep(0.1)
        causes = [*self._endings(only_by_yarn=True), *filter(None, [self._cause])]
        return min(causes, key=lambda cause: cause["reason"] != "oom", default=None)

    def _await_containers(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while self.attempt.has("start") and self._alive() and time.monotonic() < deadline:
            time.sleep(0.1)

    def _with_outputs_saved(self, outcome: Outcome) -> Outcome:
        deadline, nodes = float("inf"), set(range(len(self.containers)))
        while True:
            alive = self._alive()  # Looked at first: a container saves before it exits.
            unsaved = nodes - with_retries(partial(self._staging.nodes_with_outputs, self.attempt.number), TIMEOUT)
            if self.part.is_cancelled():
                deadline = min(deadline, time.monotonic() + self._context.timeouts["silence"])
            if not unsaved & alive or time.monotonic() > deadline:
                break
            time.sleep(0.3)
        if not unsaved or outcome["state"] != "succeeded":
            return outcome
        cause = next(iter(self._endings(only_by_yarn=False)), _lost("it was cancelled"))
        return {**outcome, **cause, "exit_code": None, "message": f"its outputs were not saved: {cause['message']}"}

    def _alive(self) -> set[int]:
        return {node for node, each in enumerate(self.containers) if each.id not in self._contact.exits}

    def _endings(self, only_by_yarn: bool) -> list[Outcome]:
        exits = [(each.host, self._contact.exits.get(each.id)) for each in self.containers]
        return [
            {**endings.of_container(f"the container on {host}", end.code, end.diagnostics), "failed_host": host}
            for host, end in exits
            if end and end.code and (endings.is_by_yarn(end.code) or not only_by_yarn)
        ]


def _lost(message: str) -> Outcome:
    return states.failed("lost", message)
