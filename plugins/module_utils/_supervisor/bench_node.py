"""A node's share of a benchmark. Between two runs, nothing of the first is left."""

from __future__ import annotations

import signal
import time
from functools import cached_property
from typing import Literal

from .._job.benchmark import points_to_time
from .._job.matrix import Params
from .._machine import processes
from .._programs import variables
from .._programs.shell import command_line
from .._store.store import Run
from . import tree
from .messages import Order
from .node import Node


class BenchNode(Node):
    @cached_property
    def _points(self) -> list[Params]:
        return points_to_time(self._spec)

    @cached_property
    def _after_setup(self) -> dict[bytes, bytes]:
        return self._environment

    def _carry_out(self, order: Order) -> None:
        if order["type"] == "clean":
            self._environment = variables.environment(self._points[int(order["point"])], self._after_setup)
            self._run.cause_file(self._attempt_number).unlink(missing_ok=True)
            self._do_chore("clean", "cleaned")
        elif order["type"] == "settle":
            self._membership.scheduler.terminate(list(set(self._leftovers()) - tree.pipe_readers(self._leftovers())))
            self._settle(kill_at=time.monotonic() + self._grace)
        elif order["type"] == "check" and not self._membership.node:
            self._do_chore("check", "checked")
        else:
            super()._carry_out(order)

    def _go(self) -> None:
        # Such as a server that setup has started for all the runs.
        self._residents = [] if tree.is_empty() else self._children.members()
        self._oom.reset()
        super()._go()

    def _do_chore(self, chore: Literal["clean", "check"], report: Literal["cleaned", "checked"]) -> None:
        def on_exit(exit_code: int) -> None:
            self._children.pass_on_output()  # So that the log has each step's lines before the next step's.
            self._report({"type": report, "exit_code": exit_code})

        script = self._spec["benchmark"].get(chore)
        if script:
            program = self._program(command_line.bash(script), self._environment)
            self._children.start(f"{chore}{self._membership.node}", program, on_exit)
        else:
            on_exit(0)

    def _leftovers(self) -> list[int]:
        if tree.is_empty():
            return []
        return list(set(self._children.members()).difference(self._residents, processes.descendants(self._residents)))

    def _settle(self, kill_at: float) -> None:
        if self._is_stopping or not self._meter:
            return
        leftovers = set(self._leftovers())
        self._reap()
        if time.monotonic() >= kill_at:
            processes.send(leftovers, signal.SIGKILL)
            leftovers -= self._meter.helpers
        if leftovers or self._children.is_busy:
            self._loop.after(0.02, self._settle, kill_at)
            return
        reading, self._meter = self._meter.finish(), None
        self._children.pass_on_output()
        self._report({"type": "settled", "reading": reading})


def node_class(run: Run) -> type[Node]:
    return BenchNode if "benchmark" in run.intent["spec"] else Node
