"""Signals on their way to the program: from a scheduler, as the checkpoint warning, and to stop it.

A scheduler signals either the supervisor's outer process alone, or every process of the job. The inner process tells
which: it gets the signal itself only in the second case, and then there is nothing to pass on.
"""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Iterable
from functools import partial

from .._machine import processes
from . import tree
from .loop import Loop
from .membership import Membership
from .scheduler import Handlers

_OWN = ("KILL", "STOP", "CHLD", "PIPE", "XFSZ", "SEGV", "BUS", "FPE", "ILL", "TRAP", "SYS")
PASSED_ON = sorted(set(signal.valid_signals()) - {signal.Signals[f"SIG{name}"] for name in _OWN})
# On the keeper's pipe, any other byte is a signal's number.
STOP_ORDER = 0
# One signal may come by several ways, and counts once within this many seconds. By the same way, it is another.
_SAME_SIGNAL_WITHIN = 2


def listen(
    loop: Loop,
    membership: Membership,
    on_stop: Callable[[], None],
    on_passed: Callable[[int], None],
    on_direct: Callable[[int], None],
) -> None:
    """Have the inner process hear the keeper, and the signals that it gets itself."""
    if membership.keeper_pipe is None:
        loop.on_signal(signal.SIGTERM, on_stop)
        return
    pipe, keeper = membership.keeper_pipe, os.getppid()

    def read() -> None:
        for number in os.read(pipe, 64):
            if number == STOP_ORDER:  # The scheduler's own TERM, if there is one, should come first.
                loop.after(membership.scheduler.node_lag, on_stop)
            else:
                on_passed(number)

    def hear(number: int) -> None:
        if os.getppid() == keeper:
            on_direct(number)
        elif number == signal.SIGTERM:  # It is from the kernel, for the keeper's death.
            on_stop()

    loop.readers[pipe] = read
    for number in PASSED_ON:
        loop.on_signal(number, partial(hear, number))


class ProgramSignals:
    def __init__(
        self,
        membership: Membership,
        grace: float,
        members: Callable[[], list[int]],
        top_processes: Callable[[], Iterable[int]],
        on_signalled: Callable[[], None],
    ) -> None:
        self._on_signalled = on_signalled
        self._scheduler = membership.scheduler
        self._is_script = bool(membership.script)
        self._grace = grace
        self._members = members
        self._top_processes = top_processes
        self._sent_at: dict[int, float] = {}
        self._came_by: dict[int, str] = {}
        self._missed_term: set[int] = set()
        self._for_group: set[int] = set()

    def note_sent_to_all(self, number: int) -> None:
        self._note(number, "all", missed=[])

    def note_sent_to_group(self, number: int) -> None:
        self._for_group.add(number)

    def forget_term(self) -> None:
        """Call this when the program starts, since an earlier TERM did not reach it."""
        self._sent_at.pop(signal.SIGTERM, None)

    def pass_on(self, number: int, way: str) -> None:
        """It has come by the `leader`'s keeper, by this `follower`'s, or as one for the scheduler's `steps`.

        The last is not meant to kill anything here, nor needed if there are steps.
        """
        is_for_group = number in self._for_group
        self._for_group.discard(number)
        # Slurm sends its last TERM twice in a row.
        if self._age(number) < _SAME_SIGNAL_WITHIN and (self._came_by[number] != way or number == signal.SIGTERM):
            return
        members = self._members()
        launchers = self._scheduler.launchers(members)
        handlers = tree.handlers(number, set(members) - launchers)
        if way == "steps":
            chosen = [] if launchers else handlers
        elif handlers and not self._is_script:
            chosen = handlers
        elif is_for_group:
            chosen = tree.in_groups(members, self._top_processes())
        else:
            chosen = list(self._top_processes())
        if chosen:
            processes.send(chosen, number)
            self._note(number, way, missed=set(members) - set(chosen))

    def find_handlers(self, number: int) -> Handlers:
        members = self._members()
        launchers = self._scheduler.launchers(members)
        launched = self._scheduler.launched_handlers(number) if launchers else Handlers(0, lambda: None)
        own = tree.handlers(number, set(members) - launchers)

        def send() -> None:
            launched.send()
            processes.send(own, number)

        return Handlers(len(own) + launched.number_found, send)

    def terminate(self, spared: set[int]) -> None:
        """A second TERM would cut a save short, and so would one for a child that the first has given rise to."""
        members = [pid for pid in self._members() if pid not in spared]
        if self._age(signal.SIGTERM) < self._grace:
            members = [pid for pid in members if pid in self._missed_term]
        self._scheduler.terminate(members)

    def _note(self, number: int, way: str, missed: Iterable[int]) -> None:
        self._came_by[number] = way
        self._sent_at[number] = time.monotonic()
        if number != signal.SIGCONT:
            self._on_signalled()
        if number == signal.SIGTERM:
            self._missed_term = set(missed)

    def _age(self, number: int) -> float:
        return time.monotonic() - self._sent_at.get(number, float("-inf"))
