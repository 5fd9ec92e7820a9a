"""A node's processes when each runs in a container, under a warden.

The runtime's own processes are in the supervisor's tree too, and get none of its signals: they would pass them on a
second time, or take the image away while the program saves.
"""

from __future__ import annotations

import contextlib
import os
import resource
import signal
from collections.abc import Callable
from pathlib import Path

from .._environments import warden
from .._environments.descriptor import Container
from .._machine import processes
from .._programs.shell import command_line
from .._programs.shell.command_line import State
from . import tree
from .children import Children, Program
from .loop import Loop
from .output import Pipe, out_of_the_way
from .scratch import Scratch

_INTERVAL = 0.05
_LIMITS = range(16)


class _Process:
    """One command in a container of its own."""

    def __init__(
        self, loop: Loop, on_report: Callable[[_Process, bytes], None], on_exit: Callable[[int], None]
    ) -> None:
        self.token = os.urandom(8).hex()
        self.on_exit = on_exit
        self.reports = Pipe(loop, lambda data: on_report(self, data))
        reading, self.orders = os.pipe()
        self.reads_orders = out_of_the_way(reading)
        os.set_blocking(self.orders, False)
        self.unsent = b""
        self.limits: dict[int, tuple[int, int]] = {}
        self.pid = 0  # The runtime's, until the command is up.
        self.warden = 0
        self.namespace = ""
        self.runtimes_own: set[int] = set()  # Those in the namespace that were there before the command.
        self.runtimes_exit_code: int | None = None
        self.has_ended = False


class ContainedChildren(Children):
    """Until `enter`, it starts processes on the host."""

    _container: Container | None = None

    def enter(self, container: Container, outside: dict[bytes, bytes], state: State) -> None:
        """The site's setup has left `outside`, which the runtime runs with, and `state`."""
        left = tree.members()
        self._scratch = Scratch(outside)
        self._container = container
        self._outside = outside
        self._sites_state = state
        self._processes: list[_Process] = []
        self._closing: set[int] = set()
        self._on_first_up: Callable[[], None] | None = None
        self._is_stopping = False
        self._left_outside = {pid for pid in left if not self._is_resident(pid)}
        container.lay_out(self._scratch.path)

    @property
    def pids(self) -> list[int]:
        if not self._container:
            return super().pids
        return [each.pid for each in self._processes if each.pid and not each.has_ended]

    @property
    def is_busy(self) -> bool:
        # The command's CPU time arrives only with the end of the runtime's processes above it.
        return bool(self.pids or (self._container and self._closing))

    def members(self) -> list[int]:
        members = tree.members()
        if not self._container:
            return members
        self._left_outside.intersection_update(members)
        found = {*self._left_outside, *processes.descendants(self._left_outside)}
        found.update(self._inside(self._processes, members))
        # Parents stay first, so that a shell has its TERM before its command dies.
        return [pid for pid in members if pid in found]

    @staticmethod
    def _inside(containers: list[_Process], members: list[int]) -> set[int]:
        """A daemon has left the warden's tree, and a process that is not dumpable does not show its namespace."""
        namespaces = {each.namespace for each in containers if each.namespace}
        found = {pid for pid in members if processes.link_of(pid, "ns/mnt") in namespaces}
        found.update(processes.descendants({*found, *(each.warden for each in containers if each.warden)}))
        return found.difference(*(each.runtimes_own for each in containers))

    def start(self, source: str, program: Program, on_exit: Callable[[int], None]) -> None:
        if not self._container:
            super().start(source, program, on_exit)
            return
        process = _Process(self._loop, self._hear, on_exit)
        self._processes.append(process)
        state, extra = program.state or self._sites_state, program.pass_fds[0] if program.pass_fds else None
        # After a setup in the container, the environment holds what that has kept of the image's.
        is_complete = state is not self._sites_state
        process.limits = state.limits
        folder = str(program.folder)
        process.unsent = warden.orders(program.argv, program.environment, folder, state.umask, is_complete, extra)
        passed = (process.reads_orders, process.reports.write_end, self._scratch.hold, *program.pass_fds)
        moves = f"3<&{passed[0]} 4>&{passed[1]} 5>&1 6>&{passed[2]} 7>{f'&{extra}' if extra else '/dev/null'}"
        script = f'exec "$@" {moves} >/dev/null {" ".join(f"{each}>&-" for each in passed)}'
        argv = [*command_line.bash(script), "runtime", *self._container.command(warden.command(process.token))]

        def on_runtimes_exit(exit_code: int) -> None:
            process.runtimes_exit_code = exit_code
            self._watch_silence(process)

        try:
            runtime = Program(argv, self._outside, Path("/"), pass_fds=passed)
            process.pid = self._spawn(source, runtime, on_runtimes_exit, None) or 0
        finally:
            os.close(process.reads_orders)
            os.close(process.reports.write_end)

    def when_started(self, callback: Callable[[], None]) -> None:
        self._on_first_up = callback

    def _note_start(self) -> None:
        callback, self._on_first_up = self._on_first_up, None
        if callback:
            callback()

    def _hear(self, process: _Process, reports: bytes) -> None:
        for report in reports.split():
            if report == warden.UP:
                self._give_orders(process)
            elif report.isdigit():
                self._end(process, int(report))

    def _give_orders(self, process: _Process) -> None:
        members, waiting = tree.members(), warden.waiting_command_line(process.token)
        pid = next((pid for pid in members if processes.read_proc(pid, "cmdline") == waiting), None)
        if pid and (fields := processes.stat(pid)):
            process.pid, process.warden = pid, int(fields[1])
            process.namespace = processes.link_of(pid, "ns/mnt")
            process.runtimes_own = self._inside([process], members) - {pid}
            _set_limits(pid, process.limits)
        elif not self._is_stopping:  # It could be neither warned nor stopped.
            self._log("jobyard", False, b"the container runs outside the job's processes; see jobyard_container.args\n")
            process.unsent = warden.dismissal(warden.NOT_STARTED)
        if self._is_stopping:
            process.unsent = warden.dismissal(128 + signal.SIGTERM)
        self._note_start()
        self._loop.writers[process.orders] = lambda: self._write(process)

    def _write(self, process: _Process) -> None:
        try:
            process.unsent = process.unsent[os.write(process.orders, process.unsent) :]
        except BrokenPipeError:
            process.unsent = b""
        if not process.unsent:
            del self._loop.writers[process.orders]

    def _watch_silence(self, process: _Process) -> None:
        """Without the warden's report it is no success, whatever the runtime has exited with."""
        process.reports.drain()
        if process.has_ended:
            return
        if process.reports.is_open:
            self._loop.after(_INTERVAL if not process.warden else 1, self._watch_silence, process)
        elif process.warden:
            self._end(process, 128 + signal.SIGKILL)
        else:
            self._end(process, process.runtimes_exit_code or warden.NOT_STARTED)

    def _end(self, process: _Process, exit_code: int) -> None:
        if not process.has_ended:
            process.has_ended = True
            self._loop.writers.pop(process.orders, None)
            self._note_start()
            process.on_exit(exit_code)
            self._close_when_empty(process, set())

    def _close_when_empty(self, process: _Process, leftovers: set[int]) -> None:
        leftovers = set(filter(processes.stat, leftovers)) or self._inside([process], tree.members())
        if leftovers:
            self._loop.after(_INTERVAL, self._close_when_empty, process, leftovers)
            return
        pid = process.warden
        while pid and (fields := processes.stat(pid)):
            if int(fields[1]) == os.getpid():
                self._closing.add(pid)
                break
            pid = int(fields[1])
        os.close(process.orders)
        self._processes.remove(process)

    def reaped(self, pid: int, exit_code: int) -> None:
        if self._container:
            self._closing.discard(pid)
        super().reaped(pid, exit_code)

    def stop(self) -> None:
        if self._container:
            self._is_stopping = True
            os.close(self._scratch.hold)
            self._dismiss_residents()

    def _dismiss_residents(self) -> None:
        members = [] if self._processes else tree.members()
        if members and all(map(self._is_resident, members)):
            processes.send(members, signal.SIGKILL)
        if not tree.is_empty():
            self._loop.after(_INTERVAL, self._dismiss_residents)

    def _is_resident(self, pid: int) -> bool:
        return bool(self._container and processes.read_proc(pid, "comm").strip() in self._container.residents)


def _set_limits(pid: int, changed: dict[int, tuple[int, int]]) -> None:
    """A runtime has its own ideas of them, and might not start under the job's."""
    for kind in _LIMITS:
        with contextlib.suppress(OSError, ValueError):
            resource.prlimit(pid, kind, changed.get(kind) or resource.getrlimit(kind))
