"""An attempt as the first node leads it: gather the gang, set up, start together, stop together."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from functools import partial

from .._job import memory, states, usage
from .._job.errors import InvalidJob
from .._job.gang import procs_of
from .._job.types import Checkpoints, Machine, MachineGroup, Outcome, Usage
from .._job.units import seconds
from .._programs import variables
from .._programs.registry import program_of
from .._store import metrics
from .._store.store import Attempt, Run
from . import machines, signals
from .bench import Bench, Lead
from .bench_node import node_class
from .channel import Channel
from .checkpoint_copy import Relay
from .checkpoint_warning import CheckpointWarning
from .gang_server import GangServer, dismiss, is_awaiting
from .journal import Journal
from .loop import Loop
from .membership import Membership
from .messages import Hello, Order, Ready, Report, Signal
from .missing_file import advice_on_missing_file
from .readings import usage_of
from .time_limit import TimeLimit
from .verdict import Verdict


class Leader:
    def __init__(
        self, run: Run, attempt: Attempt, membership: Membership, on_start: Callable[[list[MachineGroup]], None]
    ) -> None:
        self._run = run
        self._attempt = attempt
        self._membership = membership
        self._on_start = on_start
        self._spec = run.intent["spec"]
        self._timeouts = run.intent["site"]["timeouts"]
        self._loop = Loop()
        if not membership.interruption:
            signals.listen(self._loop, membership, self._terminated, self._pass_on, self._note_signal)
        if membership.step_pipe is not None:
            self._loop.readers[membership.step_pipe] = partial(self._read_step_signals, membership.step_pipe)
        self._time_limit = TimeLimit(self._loop, run, membership.scheduler, self._warn, self._reach_limit)
        self._warning: CheckpointWarning | None = None
        self._journal = Journal(attempt.log, membership.mirrors_log)
        self._verdict = Verdict(membership.rank_hosts(procs_of(self._spec)), is_script=bool(membership.script))
        report = partial(self._loop.after, 0, self._hear, 0)
        self._node = None if membership.master else node_class(run)(self._loop, run, membership, report)
        lead = Lead(self._loop, self._journal, self._order, self._end, lambda: self._verdict.is_decided)
        self._bench = Bench(run, attempt, membership, lead) if "benchmark" in self._spec else None
        self._server = membership.listener and GangServer(self._loop, run, membership.listener, self._admit)
        self._followers: dict[int, Channel] = {}
        # By node, of those that have arrived.
        self._rank_ports = {0: self._node.reserve_rank_ports()} if self._node else {}
        self._master_port = 0
        self._machines: dict[int, Machine] = {}  # Of those that are ready.
        self._checkpoints: dict[int, Checkpoints] = {}
        self._relay: Relay | None = None
        self._pids: dict[int, list[int]] = {}
        self._stopped: set[int] = set()
        self._readings: dict[int, Usage] = {}
        self._failed_source: str | None = None
        self._is_prepared = False
        self._was_signalled = False
        self._noticed_at = 0.0  # When the scheduler last said that it would preempt the job.
        self._started_at: float | None = None
        self._stopping_at: float | None = None

    def lead(self) -> Outcome:
        """Run the attempt. When this returns, no process of it is left on any node."""
        self._loop.every(0.25, self._check_cancel)
        self._loop.every(0.25, self._check_preemption)
        self._check_cancel()
        self._arrived()
        self._loop.run_until(lambda: self._verdict.is_decided and self._stopped == set(self._rank_ports))
        self._journal.close()
        outcome = self._run.overruled(self._outcome())
        again = self._run.earns_attempt([*self._run.attempt_outcomes(), outcome])
        # Every node's figures to every node would grow with the square of the gang.
        dismiss(self._loop, self._followers.values(), {**outcome, "usage": usage.in_brief(outcome.get("usage"))}, again)
        return outcome

    def _outcome(self) -> Outcome:
        outcome = self._verdict.outcome()
        if (outcome["state"] == "failed" or self._journal.has_lost_its_end) and "log_tail" not in outcome:
            rank = outcome.get("failed_rank")
            outcome["log_tail"] = self._journal.tail(self._failed_source if rank is None else str(rank))
        if advice := advice_on_missing_file(self._run.intent, outcome):
            outcome["message"] += f"; {advice}"
        if self._journal.problem:
            outcome["message"] = "; ".join(filter(None, [outcome["message"], self._journal.problem]))
        if self._started_at and self._stopping_at:
            outcome["usage"] = self._usage(self._stopping_at - self._started_at)
        if self._was_signalled:
            outcome["was_signalled"] = True
        return outcome

    def _usage(self, elapsed: float) -> Usage:
        if self._bench:
            return self._bench.usage()
        used = usage_of(self._membership.hosts, self._readings)
        if len(self._readings) < len(self._membership.members):  # A lost node may have run the longest.
            used["wall_s"] = round(elapsed, 4)
        return used if self._run.task is None else usage.of_point(used)

    def _order(self, order: Order) -> None:
        for channel in self._followers.values():
            channel.send(order)
        if self._node:
            self._loop.after(0, self._node.obey, order)

    def _order_one(self, node: int, order: Order) -> None:
        if node in self._followers:
            self._followers[node].send(order)
        elif self._node:
            self._loop.after(0, self._node.obey, order)

    def _admit(self, channel: Channel, hello: Hello) -> None:
        node = hello["node"]
        is_member = node in range(len(self._membership.members))
        # A follower that has missed the grant of its GPUs greets as one that still waits for them.
        if node in self._rank_ports or not is_member or "rank_ports" not in hello:
            channel.close()
            return
        self._followers[node] = channel
        self._rank_ports[node] = hello["rank_ports"]
        self._master_port = hello.get("master_port", self._master_port)
        channel.on_message = partial(self._hear, node)
        channel.on_loss = partial(self._lose, node)
        channel.keep_alive(self._timeouts["silence"], self._are_nodes_vouched_for)
        self._arrived()

    def _are_nodes_vouched_for(self) -> bool:
        return not self._verdict.is_decided and self._membership.scheduler.is_job_running()

    def _arrived(self) -> None:
        if self._verdict.is_decided:
            return
        if is_awaiting(self._loop, self._run, self._missing, self._end, self._are_nodes_vouched_for):
            return
        if self._server:
            self._server.close()
        self._is_prepared = True
        self._run.note_waiting("setting up")
        rank_ports = [port for node in sorted(self._rank_ports) for port in self._rank_ports[node]]
        master_port = self._node.reserve_port() if self._node else self._master_port
        self._order(
            {
                "type": "prepare",
                "attempt": self._attempt.number,
                "memory": memory.next_size(self._run) or 0,
                "master_port": master_port,
                "rank_ports": rank_ports,
                "seconds": self._time_limit.seconds_to_work(),
                "pins": self._run.intent["pins"],
            }
        )

    def _missing(self) -> list[str]:
        return [host for node, host in enumerate(self._membership.members) if node not in self._rank_ports]

    def _hear(self, node: int, report: Report) -> None:
        host = self._membership.members[node]
        if report.get("done"):
            self._verdict.is_done = True
        if report["type"] == "log":
            self._journal.add(report["source"], report["data"].encode("latin-1"), report["is_stderr"])
        elif self._bench and report["type"] in Bench.REPORTS:
            self._bench.hear(node, report)
        elif report["type"] == "ready":
            self._ready(node, report)
        elif report["type"] == "piece" or report["type"] == "piece_written":
            if self._relay and not self._verdict.is_decided:
                self._relay.hear(node, report)
        elif report["type"] == "started":
            self._started(node, report["pids"])
        elif report["type"] == "exited":
            self._verdict.rank_exited(report["rank"], report["exit_code"], report["oom"], report["cause"])
            self._stop_if_decided()
        elif report["type"] == "metrics":
            metrics.keep(self._attempt, report["reading"], report["curves"])
        elif report["type"] == "signalled":
            self._was_signalled = True
        elif report["type"] == "handlers_found" and self._warning:
            self._warning.hear(node, report["number_found"])
        elif report["type"] == "setup_failed" and not self._verdict.is_decided:
            self._failed_source = f"setup{node}"
            message = f"setup on {host} exited with {report['exit_code']}"
            self._end(states.failed("error", message, exit_code=report["exit_code"], failed_host=host))
        elif report["type"] == "broken":
            self._end(states.failed("error", f"on {host}, {report['problem']}", failed_host=host))
        elif report["type"] == "terminated":
            self._end(states.failed("lost", f"the supervisor on {host} was told to stop", failed_host=host))
        elif report["type"] == "cancelled":
            self._run.ask_to_stop(states.cancelled())
            self._check_cancel()
        elif report["type"] == "stopped":
            self._readings[node] = report["reading"]
            self._stopped.add(node)

    def _ready(self, node: int, report: Ready) -> None:
        self._machines[node] = report["machine"]
        if report["checkpoints"]:
            self._checkpoints[node] = report["checkpoints"]
        if len(self._machines) < len(self._membership.members) or self._verdict.is_decided:
            return
        if self._checkpoints:
            self._share_checkpoint()
        else:
            self._go()

    def _share_checkpoint(self) -> None:
        try:
            plan = program_of(self._spec).plan_resume(self._run, self._checkpoints)
        except InvalidJob as error:
            self._end(states.failed("error", str(error)))
            return
        self._journal.add("setup", variables.as_bytes(plan.notice + "\n"))
        self._relay = Relay(plan.copies, self._order_one, self._go)
        self._relay.advance()

    def _go(self) -> None:
        self._on_start(machines.grouped(self._membership.members, self._machines))
        self._started_at = time.monotonic()
        if self._bench:
            self._bench.begin_run()
        else:
            self._order({"type": "go"})
        self._time_limit.start()

    def _started(self, node: int, pids: list[int]) -> None:
        self._pids[node] = pids
        if len(self._pids) == len(self._membership.members):
            by_host = {host: self._pids[node] for node, host in enumerate(self._membership.members)}
            line = program_of(self._run.intent["spec"]).note_start(self._run, self._attempt, by_host)
            if line:
                self._journal.add("setup", variables.as_bytes(line + "\n"))

    def _warn(self, signal_name: str | None) -> None:
        if self._verdict.is_decided:
            return
        self._verdict.was_warned, self._verdict.is_preempted = True, False
        if signal_name:
            self._warning = CheckpointWarning(
                self._loop, self._journal, self._order, self._membership.members, signal_name
            )

    def _check_preemption(self) -> None:
        checkpoint = self._spec.get("checkpoint")
        if not (checkpoint and checkpoint.get("signal") and self._started_at) or self._verdict.is_decided:
            return
        if self._membership.scheduler.is_about_to_preempt():
            self._noticed_at = time.monotonic()
            if not self._verdict.was_warned:
                self._warn(checkpoint["signal"])
                self._verdict.is_preempted = True
        elif self._verdict.is_preempted and time.monotonic() - self._noticed_at > seconds(checkpoint["before"]):
            self._verdict.forget_warning()  # The notice was withdrawn, and the ranks have had their time and gone on.

    def _reach_limit(self, limit: str) -> None:
        self._verdict.reached_limit(limit)
        self._stop_if_decided()

    def _pass_on(self, number: int) -> None:
        # When the scheduler ends a job, other nodes get a TERM of their own, and this one should count as its echo.
        delay = self._membership.scheduler.node_lag if number == signal.SIGTERM and not self._node else 0
        self._loop.after(delay, self._order, Signal(type="signal", number=number, way="leader"))

    def _note_signal(self, number: int) -> None:
        if self._node and self._membership.scheduler.signals_process_group(number):
            self._node.signals.note_sent_to_group(number)
        elif self._node:
            self._node.signals.note_sent_to_all(number)

    def _read_step_signals(self, pipe: int) -> None:
        lines = os.read(pipe, 4096)
        if not lines:
            del self._loop.readers[pipe]
        for number in filter(bytes.isdigit, lines.split()):
            self._order({"type": "signal", "number": int(number), "way": "steps"})

    def _check_cancel(self) -> None:
        if self._run.is_cancelled():
            if self._started_at and self._membership.scheduler.node_lag:  # The scheduler's own TERM should come first.
                self._loop.after(self._membership.scheduler.node_lag, self._end, states.cancelled())
            else:
                self._end(states.cancelled())
        interruption = self._membership.interruption and self._membership.interruption()
        if interruption:
            self._end(interruption)

    def _terminated(self) -> None:
        host = self._membership.leader_host
        self._end(states.failed("lost", f"the supervisor on {host} was told to stop", failed_host=host))

    def _lose(self, node: int, was_silent: bool) -> None:
        if node in self._stopped:
            return
        host = self._membership.members[node]
        what = f"{host} was silent for {self._timeouts['silence']}s" if was_silent else f"the supervisor on {host} died"
        self._end(states.failed("lost", what, failed_host=host))
        # It cannot confirm that it has stopped, so allow for the longest that it takes to notice and to stop.
        fence = self._timeouts["stop"] + 3 if self._is_prepared else 0
        self._loop.after(fence, self._stopped.add, node)

    def _end(self, outcome: Outcome) -> None:
        self._verdict.rule(outcome)
        self._stop_if_decided()

    def _stop_if_decided(self) -> None:
        if self._verdict.is_decided and self._stopping_at is None:
            self._stopping_at = time.monotonic()
            if self._server:
                self._server.close()
            self._order({"type": "stop"})
