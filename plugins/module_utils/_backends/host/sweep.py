"""A sweep on plain hosts. The first host hands out the points, and leads each, so logs and state gather there."""

from __future__ import annotations

import contextlib
import json
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..._job import states
from ..._job.types import Outcome, Start
from ..._machine import network, processes
from ..._store import disk_reserve, files, sharing
from ..._store.store import Attempt, Run
from ..._supervisor.attempt import take_part
from ..._supervisor.channel import Channel
from ..._supervisor.follower import Follower
from ..._supervisor.gang_server import GangServer, dismiss, is_awaiting
from ..._supervisor.keeper import Keeper, allow_files_for
from ..._supervisor.loop import Loop
from ..._supervisor.membership import Membership
from ..._supervisor.messages import Hello, Report, RunPoint
from ..._supervisor.point_runner import PointRunner
from .spread import Hosts, Spread

_NO_SPACE = 28  # The exit code of a point's supervisor that has started nothing, since it could not say how it ended.


def take_part_in_sweep(run: Run, attempt: Attempt, membership: Membership) -> tuple[Outcome, bool | None]:
    if membership.leads:
        return _Dispatcher(run, attempt, membership).lead(), False
    attempt.publish("start", Start(started_at=files.now(), hosts=membership.hosts))
    return Follower(run, membership, on_start=lambda: None, runner=PointRunner).follow()[0], False


def supervise_point(run_path: str, order_text: str, listener_fd: str | None = None) -> None:
    """The order holds numbers only. What runs, and the hosts' addresses, come from this host's own intent."""
    order: RunPoint = json.loads(order_text)
    point = Run(Path(run_path)).one_task(int(order["task"]))
    point.path.mkdir(mode=0o700, exist_ok=True)
    gang, nodes = point.intent["gang"], order["hosts"]
    membership = Membership(
        node=nodes.index(gang["node"]) if gang["node"] in nodes else 0,
        hosts=[gang["hosts"][node] for node in nodes],
        addresses=[gang["addresses"][node] for node in nodes],
        listener=socket.socket(fileno=int(listener_fd)) if listener_fd else None,
        leader_port=int(order["port"]),
        leader_listens_on=gang.get("leader_listens_on"),
    )
    if nodes[0]:
        membership = membership._replace(master=gang["addresses"][0], master_host=gang["hosts"][0])
    attempt = point.attempt(int(order["attempt"]))
    keeper = Keeper(point, gang["hosts"][gang["node"]])
    with disk_reserve.reserve(point.path) as has_space:
        if membership.leads and not has_space:
            sys.exit(_NO_SPACE)
        outcome, _ = keeper.guard(partial(take_part, point, attempt, membership))
    if membership.leads:
        disk_reserve.when_space_allows(
            partial(attempt.end, outcome), lambda: keeper.was_terminated or point.is_cancelled()
        )
    if outcome["state"] == "succeeded":
        sharing.share(point, lambda: keeper.was_terminated)


class _Dispatcher:
    def __init__(self, run: Run, attempt: Attempt, membership: Membership) -> None:
        self._run = run
        self._attempt = attempt
        self._membership = membership
        self._timeouts = run.intent["site"]["timeouts"]
        self._loop = Loop()
        self._runner = PointRunner(self._loop, run)
        self._server = membership.listener and GangServer(self._loop, run, membership.listener, self._admit)
        self._members: dict[int, Channel] = {}
        self._spread = Spread(len(membership.hosts), run.intent["nodes"], run.intent["spec"].get("parallel"))
        self._running: dict[int, tuple[int, Attempt, Hosts]] = {}
        self._has_begun = False
        self._ending: Outcome | None = None
        self._unrecorded: list[Callable[[], object]] = []
        allow_files_for(len(membership.hosts))

    def lead(self) -> Outcome:
        self._loop.on_signal(signal.SIGTERM, lambda: self._end(self._loss(0, "the supervisor on {} was told to stop")))
        self._loop.every(0.25, self._check_cancel)
        self._arrived()
        with disk_reserve.reserve(self._run.path):
            self._loop.run_until(self._is_over)
        for write in list(self._unrecorded):
            self._has_space_for(write)
        outcome = self._run.overruled(self._run.outcome_of_tasks() or self._ending or states.cancelled())
        dismiss(self._loop, self._members.values(), outcome, again=False)
        return outcome

    def _is_over(self) -> bool:
        return not self._running and bool(self._ending or (self._has_begun and not self._spread.has_waiting))

    def _admit(self, channel: Channel, hello: Hello) -> None:
        node = hello["node"]
        if node in self._members or node not in range(1, len(self._membership.hosts)):
            channel.close()
            return
        self._members[node] = channel
        channel.on_message = partial(self._hear, node)
        channel.on_loss = lambda _: self._lose(node)
        channel.keep_alive(self._timeouts["silence"])
        self._arrived()

    def _arrived(self) -> None:
        if is_awaiting(self._loop, self._run, self._missing, self._end):
            return
        if self._server:
            self._server.close()
        self._attempt.publish("start", Start(started_at=files.now(), hosts=self._membership.hosts))
        self._run.note_waiting("starting")
        homes, places = (
            dict(self._run.intent["homes"]),
            {host: node for node, host in enumerate(self._membership.hosts)},
        )
        for index in self._run.intent["tasks"]:
            self._spread.add(index, tuple(sorted(places.get(host, -1) for host in homes.get(index, ()))))
        self._has_begun = True
        self._dispatch()

    def _missing(self) -> list[str]:
        return [host for node, host in enumerate(self._membership.hosts) if node and node not in self._members]

    def _dispatch(self) -> None:
        self._check_cancel()
        taken = None if self._ending else self._spread.take()
        if taken:
            self._has_space_for(partial(self._start, *taken))
            self._loop.after(0, self._dispatch)  # Heartbeats go on between the starts.

    def _start(self, index: int, hosts: Hosts) -> None:
        point = self._run.one_task(index)
        if point.inherits():
            self._spread.free(hosts)
            return
        attempt = point.attempt(len(point.attempts()) + 1)
        attempt.publish("claim", {})
        with contextlib.ExitStack() as stack:
            own = self._membership.listener if hosts != (0,) else None
            listener = stack.enter_context(network.listen(own.getsockname()[0])) if own else None
            port = listener.getsockname()[1] if listener else 0
            order = RunPoint(type="point", task=index, attempt=attempt.number, hosts=list(hosts), port=port)
            pid = self._runner.start(order, listener, partial(self._exited, index))
        self._running[index] = pid, attempt, hosts
        for node in filter(None, hosts):
            self._members[node].send(order)

    def _has_space_for(self, write: Callable[[], object]) -> bool:
        """If not, no further point starts. Those that run go on."""
        try:
            write()
        except OSError as error:
            if not disk_reserve.is_out_of_space(error):
                raise
            self._ending = self._ending or self._no_space()
            return False
        return True

    def _no_space(self) -> Outcome:
        host = self._membership.hosts[0]
        what = f"the disk of its records on {host} has no room for more data or more files"
        return states.failed("error", f"{what}. Make some, and submit again for the remaining points", failed_host=host)

    def _exited(self, index: int, exit_code: int) -> None:
        if exit_code == _NO_SPACE:
            self._ending = self._ending or self._no_space()
            self._conclude(index, self._no_space())
            return
        # If its keeper was killed, the rest of the point is still stopping.
        fence = 0 if self._running[index][1].has("outcome") else self._timeouts["stop"] + 3
        self._loop.after(fence, self._conclude, index, self._loss(0, "its supervisor on {} died"))

    def _conclude(self, index: int, unless_known: Outcome) -> None:
        point, (_, attempt, hosts) = self._run.one_task(index), self._running.pop(index)
        self._spread.free(hosts)

        def record() -> None:
            attempt.end(unless_known)
            outcomes = point.attempt_outcomes()
            if point.earns_attempt(outcomes) and not self._ending:
                self._spread.add(index, hosts)
            else:
                point.finish(outcomes[-1])

        if not self._has_space_for(record):
            self._unrecorded.append(record)
        self._dispatch()

    def _hear(self, node: int, report: Report) -> None:
        if report["type"] == "cancelled":
            self._run.ask_to_stop(states.cancelled())
        elif report["type"] == "terminated":
            self._lose(node)

    def _lose(self, node: int) -> None:
        """The sweep goes on without the host. Its running points notice by themselves."""
        self._spread.drop(node)
        for pid, attempt, hosts in self._running.values():
            if node in hosts and not attempt.has("start") and not attempt.has("outcome"):
                processes.send([pid], signal.SIGTERM)
        if not self._spread.has_enough_hosts:
            self._ending = self._ending or self._loss(node, "without {}, too few hosts are left for a point")
        self._dispatch()

    def _loss(self, node: int, message: str) -> Outcome:
        return states.failed(
            "lost", message.format(self._membership.hosts[node]), failed_host=self._membership.hosts[node]
        )

    def _check_cancel(self) -> None:
        if self._run.is_cancelled():  # The points see the marker too.
            self._ending = states.cancelled()

    def _end(self, outcome: Outcome) -> None:
        self._ending = self._ending or outcome
        self._runner.stop()
