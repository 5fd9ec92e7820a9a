"""One host's share of a sweep: a supervisor for each point that it is given. It stands where a Node would."""

from __future__ import annotations

import os
import signal
import socket
from collections.abc import Callable

from ..._job.memory import AUTO
from ..._job.types import Spec
from ..._job.units import mebibytes
from ..._machine import processes
from ..._store.store import Run
from ..._supervisor import tree
from ..._supervisor.loop import Loop
from ..._supervisor.messages import Order, Ports, Report, RunPoint
from .gpus.agent import GpuAgent
from .point import start_point


def points_that_fit(spec: Spec) -> int:
    """On this host, by the cores and the memory that each asks for. One always does."""
    resources = spec.get("resources", {})
    if "cpus" not in resources:
        return 1
    fitting = len(os.sched_getaffinity(0)) // resources["cpus"]
    if resources.get("memory", AUTO) != AUTO:
        fitting = min(fitting, (processes.physical_memory() >> 20) // mebibytes(resources["memory"]))
    return max(1, fitting)


class PointRunner:
    def __init__(self, run: Run, loop: Loop, report: Callable[[Report], None]) -> None:
        self._run = run
        self._agent = GpuAgent(loop, run, report) if "gpu_pool" in run.intent else None
        self._children: dict[int, Callable[[int], None]] = {}
        self._is_stopping = False
        loop.on_signal(signal.SIGCHLD, self._reap)

    @property
    def has_stopped(self) -> bool:
        return self._is_stopping and tree.is_empty()

    def obey(self, order: Order) -> None:
        if order["type"] == "point" and not self._is_stopping:
            self.start(order, None, lambda _: None)
        elif self._agent:
            self._agent.obey(order)

    def start(self, order: RunPoint, listener: socket.socket | None, on_exit: Callable[[int], None]) -> int:
        claims = []
        if self._agent and self._run.intent["gang"]["node"] in order["hosts"]:
            claims = self._agent.hand_over(order["request"]).sockets
        try:
            pid = start_point(self._run, order, claims, listener)
        finally:
            for claim in claims:
                claim.close()
        self._children[pid] = on_exit
        return pid

    def stop(self) -> None:
        if not self._is_stopping:
            self._is_stopping = True
            processes.send(self._children, signal.SIGTERM)
            if self._agent:
                self._agent.stop()

    def set_paused(self, paused: bool) -> None:
        """The points have connections of their own, so nothing backs up here."""

    def greeting(self) -> Ports:
        return {"points_that_fit": points_that_fit(self._run.intent["spec"])}

    def _reap(self) -> None:
        for pid, exit_code, _ in tree.reap():
            if pid in self._children:
                self._children.pop(pid)(exit_code)
        if self._agent:  # A point's GPUs should not lie idle until the next glance.
            self._agent.look()
