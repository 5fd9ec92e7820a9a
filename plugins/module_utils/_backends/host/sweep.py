"""A sweep on plain hosts. The first host hands out the points, and leads each, so logs and state gather there."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Callable
from functools import partial

from ..._job import states
from ..._job.typed import known
from ..._job.types import Outcome, Start
from ..._machine import network, processes
from ..._store import disk_reserve, files
from ..._store.store import Attempt, Run
from ..._supervisor.follower import Follower
from ..._supervisor.loop import Loop
from ..._supervisor.membership import Membership
from ..._supervisor.messages import Order, Report, RunPoint
from .gathering import Gathering
from .gpus.broker import GpuBroker, Grant
from .point import NO_SPACE
from .point_runner import PointRunner
from .spread import Hosts, Spread, even_share


def take_part_in_sweep(run: Run, attempt: Attempt, membership: Membership) -> tuple[Outcome, bool | None]:
    if membership.leads:
        return _Dispatcher(run, attempt, membership).lead(), False
    attempt.publish("start", Start(started_at=files.now(), hosts=membership.hosts))
    return Follower(run, membership, on_start=lambda: None, runner=partial(PointRunner, run)).follow()[0], False


class _Dispatcher:
    def __init__(self, run: Run, attempt: Attempt, membership: Membership) -> None:
        self._run = run
        self._attempt = attempt
        self._membership = membership
        self._timeouts = run.intent["site"]["timeouts"]
        self._loop = Loop()
        self._runner = PointRunner(run, self._loop, partial(self._loop.after, 0, self._hear, 0))
        self._gathering = Gathering(self._loop, run, membership, self._hear, self._lose, self._end)
        self._broker = GpuBroker(self._loop, run, self._send) if "gpu_pool" in run.intent else None
        self._spread = Spread(len(membership.hosts), run.intent["nodes"], run.intent["spec"].get("parallel"))
        self._capacities: dict[int, int] = {}  # Without GPUs, how many points each host runs at a time.
        self._homes: dict[int, Hosts] = {}  # By point, the hosts that have its JOB_DIR.
        self._running: dict[int, tuple[int, Attempt, Hosts]] = {}
        self._has_begun = False
        self._ending: Outcome | None = None
        self._unrecorded: list[Callable[[], object]] = []

    def lead(self) -> Outcome:
        loss = self._gathering.loss(0, "the supervisor on {} was told to stop")
        self._loop.on_signal(signal.SIGTERM, partial(self._end, loss))
        self._loop.every(0.25, self._check_cancel)
        if self._broker:
            self._broker.want([0])  # Its place in line does not wait for the others to join.
        self._gathering.begin(self._begin)
        with disk_reserve.reserve(self._run.path):
            self._loop.run_until(self._is_over)
        self._runner.stop()
        for write in list(self._unrecorded):
            self._has_space_for(write)
        outcome = self._run.overruled(self._run.outcome_of_tasks() or self._ending or states.cancelled())
        self._gathering.dismiss(outcome, again=False)
        return outcome

    def _is_over(self) -> bool:
        is_done = self._has_begun and not self._spread.has_waiting and not self._spread.running
        return not self._running and bool(self._ending or is_done)

    def _begin(self) -> None:
        intent, hosts = self._run.intent, self._membership.hosts
        self._attempt.publish("start", Start(started_at=files.now(), hosts=hosts))
        if self._broker:
            self._broker.want(range(len(hosts)))
        else:
            self._run.note_waiting("starting")
        parallel = intent["spec"].get("parallel")
        for node, greeting in {0: self._runner.greeting(), **self._gathering.greetings}.items():
            share = parallel and even_share(len(hosts), intent["nodes"], parallel)
            self._capacities[node] = share or int(greeting["points_that_fit"])
        places = {host: node for node, host in enumerate(hosts)}
        self._homes = {index: tuple(sorted(places.get(host, -1) for host in home)) for index, home in intent["homes"]}
        for index in intent["tasks"]:
            self._spread.add(index, self._homes.get(index, ()))
        self._has_begun = True
        self._dispatch()

    def _send(self, node: int, order: Order) -> None:
        if node:
            self._gathering.send(node, order)
        else:
            self._runner.obey(order)

    def _hear(self, node: int, report: Report) -> None:
        if self._broker:
            self._broker.hear(node, report)
            self._dispatch()

    def _dispatch(self) -> None:
        if not self._has_begun:
            return
        self._check_cancel()
        taken = None if self._ending else self._spread.take(self._room())
        if taken:
            self._has_space_for(partial(self._place, *taken))
            self._loop.after(0, self._dispatch)  # Heartbeats go on between the starts.
        elif self._broker and self._ending:
            self._broker.want([])
        elif self._broker:
            self._broker.want(self._spread.wanted_hosts(), later=self._spread.has_waiting)

    def _room(self) -> dict[int, int]:
        if self._broker:
            return self._broker.room
        return {node: self._capacities[node] - load for node, load in self._spread.load.items()}

    def _place(self, index: int, hosts: Hosts) -> None:
        point = self._run.one_task(index)
        if point.is_cancelled():
            self._spread.free(hosts)
            point.finish(states.cancelled())
        elif point.inherits():
            self._spread.free(hosts)
        elif self._broker:
            self._broker.take(hosts, partial(self._granted, index, hosts))
        else:
            self._start(index, hosts, None)

    def _granted(self, index: int, hosts: Hosts, grant: Grant | None) -> None:
        if not (grant and not self._ending and self._has_space_for(partial(self._start, index, hosts, grant))):
            if grant:
                known(self._broker).release(grant)
            self._spread.free(hosts)
            self._spread.add(index, self._homes.get(index, ()), is_next=True)
        self._dispatch()

    def _start(self, index: int, hosts: Hosts, grant: Grant | None) -> None:
        point = self._run.one_task(index)
        attempt = point.attempt(len(point.attempts()) + 1)
        attempt.publish("claim", {})
        with contextlib.ExitStack() as stack:
            own = self._membership.listener if hosts != (0,) else None
            listener = stack.enter_context(network.listen(own.getsockname()[0])) if own else None
            port = listener.getsockname()[1] if listener else 0
            order = RunPoint(type="point", task=index, attempt=attempt.number, hosts=list(hosts), port=port)
            if grant:
                order["request"], order["gpus"] = grant.request, [grant.indices[node] for node in hosts]
            pid = self._runner.start(order, listener, partial(self._exited, index))
        self._running[index], self._homes[index] = (pid, attempt, hosts), hosts
        for node in filter(None, hosts):
            self._gathering.send(node, order)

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
        if exit_code == NO_SPACE:
            self._ending = self._ending or self._no_space()
            self._conclude(index, self._no_space())
            return
        # If its keeper was killed, the rest of the point is still stopping.
        fence = 0 if self._running[index][1].has("outcome") else self._timeouts["stop"] + 3
        self._loop.after(fence, self._conclude, index, self._gathering.loss(0, "its supervisor on {} died"))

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

    def _lose(self, node: int) -> None:
        """The sweep goes on without the host. Its running points notice by themselves."""
        self._spread.drop(node)
        if self._broker:
            self._broker.drop(node)
        for pid, attempt, hosts in self._running.values():
            if node in hosts and not attempt.has("start") and not attempt.has("outcome"):
                processes.send([pid], signal.SIGTERM)
        if not self._spread.has_enough_hosts:
            too_few = self._gathering.loss(node, "without {}, too few hosts are left for a point")
            self._ending = self._ending or too_few
        self._dispatch()

    def _check_cancel(self) -> None:
        if self._run.is_cancelled():  # The points see the marker too.
            self._ending = states.cancelled()

    def _end(self, outcome: Outcome) -> None:
        self._ending = self._ending or outcome
        self._runner.stop()
