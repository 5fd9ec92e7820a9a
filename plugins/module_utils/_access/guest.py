"""The processes of a shell, which are guests beside the job's: on the host, or in a container of their own."""

from __future__ import annotations

import contextlib
import fcntl
import os
import resource
import signal
import subprocess
import termios
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .._environments import warden
from .._job.typed import known
from .._machine import processes
from .._programs.shell import command_line
from .._programs.variables import as_bytes
from .._supervisor import tree
from .._supervisor.output import out_of_the_way
from .._supervisor.scratch import Scratch
from .multiplexer import in_thread, write_all
from .surroundings import Surroundings

_MARKER = os.fsencode(processes.GUEST_MARKER)
# In seconds: for what still writes the command's output, for a hang-up, and for a container's runtime to clear up.
_WRITERS_GRACE, _GRACE, _RUNTIMES_GRACE = 1, 3, 20


class Guest:
    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings = surroundings
        self._token = os.urandom(8).hex().encode()
        self._process: subprocess.Popen[bytes] | None = None
        self._exit_code: int | None = None
        tree.adopt_orphans()

    def start(self, argv: list[str], stdio: list[int], has_terminal: bool) -> None:
        folder = self._surroundings.state.folder
        environment = {**self._surroundings.environment, b"PWD": os.fsencode(folder), _MARKER: self._token}
        try:
            self._spawn(argv, environment, folder, stdio, stdio[0] if has_terminal else None)
        except OSError as error:
            write_all(stdio[2], os.fsencode(command_line.why_not_started(argv[0], folder, error) + "\n"))
            self._exit_code = 127 if isinstance(error, FileNotFoundError) else 126  # As a shell has it.

    def _spawn(
        self,
        argv: list[str],
        environment: dict[bytes, bytes],
        folder: Path,
        stdio: list[int],
        terminal: int | None,
        passed: tuple[int, ...] = (),
    ) -> None:
        self._process = subprocess.Popen(
            list(map(as_bytes, argv)),
            cwd=folder,
            env=environment,
            stdin=stdio[0],
            stdout=stdio[1],
            stderr=stdio[2],
            pass_fds=passed,
            start_new_session=True,
            preexec_fn=partial(self._before_exec, terminal),  # noqa: PLW1509 The threads come later.
        )

    def _before_exec(self, terminal: int | None) -> None:
        if terminal is not None:
            fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        for number in (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        with contextlib.suppress(OSError):  # If memory runs out, the kernel is to kill these and not the job's.
            Path("/proc/self/oom_score_adj").write_bytes(b"1000")
        os.umask(self._surroundings.state.umask)
        for kind, limits in self._surroundings.state.limits.items():
            with contextlib.suppress(OSError, ValueError):  # This login's hard limit may be lower.
                resource.setrlimit(kind, limits)

    def exit_code(self) -> int | None:
        """None while the command runs."""
        for pid, exit_code, _ in tree.reap():
            if self._process and pid == self._process.pid:
                self._process.returncode = self._exit_code = exit_code
        return self._exit_code

    def end(self) -> None:
        if self.exit_code() is not None:
            self._outwait(lambda: list(tree.pipe_readers(self._members())), _WRITERS_GRACE)
        processes.send(self._members(), signal.SIGHUP)
        processes.end(self._members, _GRACE, timeout=5)
        self.exit_code()

    def _members(self) -> list[int]:
        return tree.members()

    def _outwait(self, find: Callable[[], list[int]], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while find() and time.monotonic() < deadline:
            time.sleep(0.05)
            self.exit_code()


class ContainedGuest(Guest):
    """As with the ranks, the variables and the exit code go by pipes, and the runtime gets no signal."""

    _scratch: Scratch | None = None
    _reports: int | None = None
    _reported: int | None = None

    def start(self, argv: list[str], stdio: list[int], has_terminal: bool) -> None:
        around, container = self._surroundings, known(self._surroundings.container)
        self._scratch = Scratch(around.outside)
        container.lay_out(self._scratch.path)
        (reads_orders, orders), (self._reports, writes_reports) = os.pipe(), os.pipe()
        os.set_blocking(self._reports, False)
        descriptors = (reads_orders, writes_reports, *(os.dup(stdio[number]) for number in (1, 2, 0)))
        passed = tuple(map(out_of_the_way, descriptors))
        moves = [f"{to}>&{source} {source}>&-" for to, source in zip(warden.DESCRIPTORS, passed)]
        runtime = [*command_line.bash(f'exec "$@" {" ".join(moves)}'), "runtime", *container.command(warden.FOR_SHELL)]
        # A terminal belongs to one session. If the container has its own, it takes the terminal from inside.
        terminal = stdio[0] if has_terminal and not container.has_own_session else None
        outside = {**around.outside, _MARKER: b"runtime-" + self._token}
        self._spawn(runtime, outside, Path("/"), [subprocess.DEVNULL, subprocess.DEVNULL, stdio[2]], terminal, passed)
        for descriptor in passed:
            os.close(descriptor)
        variables, state = {**around.environment, _MARKER: self._token}, around.state
        script = warden.orders(argv, variables, str(state.folder), state.umask, around.is_complete, is_for_shell=True)
        in_thread(_give, orders, script)

    def exit_code(self) -> int | None:
        of_runtime = super().exit_code()
        if self._reported is None and self._reports is not None:
            with contextlib.suppress(BlockingIOError):
                report = os.read(self._reports, 16)
                if report or of_runtime is not None:  # Without a report it is no success.
                    self._reported = int(report) if report else of_runtime or warden.NOT_STARTED
        return self._reported

    def end(self) -> None:
        super().end()
        if self._scratch:
            os.close(self._scratch.hold)
        deadline = time.monotonic() + _RUNTIMES_GRACE
        while self._of_runtime() and time.monotonic() < deadline:
            self._outwait(self._of_runtime, 0.5)
            processes.send(self._members(), signal.SIGKILL)  # The container may have been slow to start.
        processes.end(self._of_runtime, grace=0, timeout=5)

    def _members(self) -> list[int]:
        entry = b"%s=%s" % (_MARKER, self._token)
        marked = [pid for pid in tree.members() if entry in processes.read_proc(pid, "environ").split(b"\0")]
        return list({*marked, *processes.descendants(marked)})

    def _of_runtime(self) -> list[int]:
        """Its residents stay, since a job's containers may depend on them."""
        residents = self._surroundings.container.residents if self._surroundings.container else ()
        return [pid for pid in tree.members() if processes.read_proc(pid, "comm").strip() not in residents]


def _give(descriptor: int, orders: bytes) -> None:
    with contextlib.suppress(OSError):  # The runtime has failed, and says why.
        write_all(descriptor, orders)
    os.close(descriptor)
