"""The outer of a supervisor's two processes. Each cleans up if the other is killed."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import select
import signal
import sys
import time
from collections.abc import Callable
from typing import NoReturn

from .._job import states
from .._job.gang import most_procs
from .._job.types import Outcome
from .._machine import processes
from .._store import disk_reserve
from .._store.store import Run
from . import signals, tree
from .scheduler import Scheduler


class Keeper:
    def __init__(self, run: Run, host: str, on_death: Callable[[], None] = lambda: None) -> None:
        """`on_death` is called by the inner process if it outlives this one."""
        self._on_death = on_death
        self.was_terminated = False
        self.terms_received = 0
        self._pid = os.getpid()
        self._run = run
        self._host = host
        self._child: int | None = None
        self._pipe_to_child: int | None = None
        # Whoever started us may have ignored or blocked signals, and the ranks would inherit that.
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        signal.signal(signal.SIGTERM, lambda *_: self.terminate())
        tree.adopt_orphans()
        allow_files_for(run.intent["nodes"] + 2 * most_procs(run.intent))

    def terminate(self) -> None:
        self.was_terminated = True
        if self._pipe_to_child is not None:
            self._tell_child(signals.STOP_ORDER)
        elif self._child:
            processes.send([self._child], signal.SIGTERM)

    def pass_signals_on(self) -> int:
        """From now on, a signal is meant for the user's program, even TERM. Returns the membership's `keeper_pipe`."""
        read_end, self._pipe_to_child = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        for number in signals.PASSED_ON:
            signal.signal(number, self._pass_on)
        return read_end

    def _pass_on(self, number: int, _frame: object) -> None:
        if os.getpid() != self._pid:
            return
        if number == signal.SIGTERM:
            self.terms_received += 1
            self.was_terminated |= not self._child
        self._tell_child(number)

    def _tell_child(self, byte: int) -> None:
        if self._pipe_to_child is not None:
            with contextlib.suppress(BlockingIOError):
                os.write(self._pipe_to_child, bytes([byte]))

    def guard(
        self,
        attempt: Callable[[], tuple[Outcome, bool | None]],
        watch: Callable[[], None] | None = None,
        scheduler: Scheduler | None = None,
        interval: float = 0.5,
    ) -> tuple[Outcome, bool | None]:
        """Call `attempt` in a child process, and return what it does once nothing of it is left.

        Meanwhile, `watch` is called every `interval` seconds.
        """
        if self.was_terminated:
            return states.failed(
                "lost", f"the supervisor on {self._host} was told to stop", failed_host=self._host
            ), False
        results, child_end = os.pipe()
        self._child = os.fork()
        if not self._child:
            os.close(results)
            self._be_child(attempt, child_end)
        os.close(child_end)
        with open(results, "rb") as pipe:
            poller = select.poll()
            poller.register(pipe, select.POLLIN)
            while watch and not poller.poll(interval * 1000):
                watch()
            answer = pipe.read()
        child, self._child = self._child, None
        os.waitpid(child, 0)
        if answer.endswith(b"\n"):
            outcome, again = json.loads(answer)
            return outcome, again
        self._end_orphans(scheduler or Scheduler())
        cause = answer[1:].decode(errors="replace") if answer.startswith(b"!") else ""
        message = f"the supervisor on {self._host} died{f' ({cause})' if cause else self._run.last_words()}"
        return states.failed("lost", message, failed_host=self._host), None

    def _end_orphans(self, scheduler: Scheduler) -> None:
        scheduler.terminate(tree.members())
        deadline = time.monotonic() + self._run.intent["site"]["timeouts"]["stop"]
        while tree.members() and time.monotonic() < deadline:
            time.sleep(0.05)
        processes.end(tree.members, grace=0, timeout=float("inf"))
        list(tree.reap())

    def _be_child(self, attempt: Callable[[], object], results: int) -> NoReturn:
        try:
            if self._pipe_to_child is None:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
            tree.adopt_orphans()
            tree.signal_when_parent_dies(signal.SIGTERM)
            if os.getppid() == self._pid:
                answer = json.dumps(attempt())
                with contextlib.suppress(BrokenPipeError), open(results, "w", encoding="ascii") as pipe:
                    pipe.write(answer + "\n")
            if os.getppid() != self._pid:
                self._on_death()
        except BaseException as error:
            if disk_reserve.is_out_of_space(error):  # Then its log cannot tell of it either.
                os.write(results, b"!the disk of its records is full")
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(0)


def allow_files_for(connections: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < 2 * connections + 512:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 2 * connections + 512), hard))
