"""Serving a shell or one command: its terminal or pipes, and the end of all that it has started."""

from __future__ import annotations

import contextlib
import fcntl
import os
import queue
import select
import signal
import struct
import termios
import threading
from collections.abc import Callable
from functools import partial

from .._programs.shell import command_line
from .._supervisor import rank_note
from .guest import ContainedGuest, Guest
from .multiplexer import PIECE_SIZE, Multiplexer, in_thread, write_all
from .notes import ERRORS, INPUT, OUTPUT, Note, ShellWanted, Window
from .place import Place
from .surroundings import Surroundings, surroundings_at

# A ~/.bashrc could put another Python first, and without one bash would cut ~/.bash_history down to 500 lines.
_SHELL = 'unset PROMPT_COMMAND; export PS1="$0" HISTFILE=; command -v bash >/dev/null && exec bash --norc; exec sh'
_TERMINAL_WINDOW = 1 << 16  # Ctrl-C shows only after what is on its way.
_WATCH_INTERVAL = 0.1
_UTF8_INPUT = 0o40000  # IUTF8, which termios does not name.


class Shell:
    def __init__(self, place: Place, user: Multiplexer, wanted: ShellWanted) -> None:
        self._place = place
        self._user = user
        self._wanted = wanted
        self._terminal: int | None = None
        self._has_ended = threading.Event()

    def serve(self) -> None:
        surroundings, user = surroundings_at(self._place), self._user
        if self._wanted["window"]:
            surroundings.environment[b"TERM"] = os.fsencode(self._wanted["term"])
        guest = (ContainedGuest if surroundings.container else Guest)(surroundings)
        signal.signal(signal.SIGCHLD, lambda number, _: user.notes.put({"type": "signalled", "number": number}))
        ours, theirs = self._open()
        try:
            guest.start(self._argv(surroundings), theirs, has_terminal=self._terminal is not None)
            for descriptor in set(theirs):
                os.close(descriptor)
            user.start()
            user.tell({"type": "ready", "remarks": surroundings.remarks, "network": ""})
            senders = self._carry(ours)
            ending = self._await_ending(guest, self._watch_of_gpus(surroundings))
        finally:
            guest.end()
        self._has_ended.set()
        for sender in senders:
            sender.join()
        user.tell(ending)

    def _argv(self, surroundings: Surroundings) -> list[str]:
        # dash would drop exported functions, such as `module`. An image may have no bash.
        first = ["bash", "--norc"] if surroundings.is_complete else ["/bin/sh"]
        prompt = rf"({self._place.run.intent['name']}) \h:\W\$ "
        argv = self._wanted["command"] or [*first, "-c", _SHELL, prompt]
        if surroundings.activation:
            return [*command_line.bash(f'{surroundings.activation}\nexec "$@"'), "shell", *argv]
        return argv

    def _open(self) -> tuple[list[int], list[int]]:
        """This process's ends of stdin, stdout and stderr, and the command's."""
        if not self._wanted["window"]:
            given, output, errors = os.pipe(), os.pipe(), os.pipe()
            return [given[1], output[0], errors[0]], [given[0], output[1], errors[1]]
        self._terminal, theirs = os.openpty()
        modes = termios.tcgetattr(theirs)
        modes[0] |= _UTF8_INPUT
        termios.tcsetattr(theirs, termios.TCSANOW, modes)
        self._resize(self._wanted["window"])
        return [self._terminal] * 3, [theirs] * 3

    def _resize(self, window: Window) -> None:
        if self._terminal is not None:
            fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, struct.pack("4H", window["rows"], window["columns"], 0, 0))

    def _carry(self, ours: list[int]) -> list[threading.Thread]:
        """Returns the threads that send the output."""
        user = self._user

        def take_input() -> None:
            user.receive_into(INPUT, partial(write_all, ours[INPUT]))
            if self._terminal is None:
                os.close(ours[INPUT])

        in_thread(take_input)
        if self._terminal is not None:
            return [in_thread(user.send_from, OUTPUT, partial(self._read, self._terminal), _TERMINAL_WINDOW)]
        return [in_thread(user.send_from, flow, partial(self._read, ours[flow])) for flow in (OUTPUT, ERRORS)]

    def _read(self, descriptor: int) -> bytes:
        """A process that could not be ended, such as another user's, may hold the other end for ever."""
        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        while True:
            has_ended = self._has_ended.is_set()
            if poller.poll(0 if has_ended else _WATCH_INTERVAL * 1000):
                return os.read(descriptor, PIECE_SIZE)
            if has_ended:
                return b""

    def _watch_of_gpus(self, surroundings: Surroundings) -> Callable[[], bool]:
        """Tells whether the GPUs that the shell's variables name may be another job's by now."""
        if not surroundings.has_reserved_gpus:
            return lambda: False
        sign_of_life = rank_note.path_of(self._place.run, self._place.attempt, self._place.node)
        return lambda: sign_of_life is None or not os.path.exists(sign_of_life)

    def _await_ending(self, guest: Guest, has_lost_gpus: Callable[[], bool]) -> Note:
        while (exit_code := guest.exit_code()) is None:
            if has_lost_gpus():
                return {"type": "job_ended"}
            with contextlib.suppress(queue.Empty):
                note = self._user.notes.get(timeout=_WATCH_INTERVAL)
                if note["type"] == "window":
                    self._resize(note)
                elif note["type"] == "closed" or note == {"type": "signalled", "number": signal.SIGTERM}:
                    return {"type": "job_ended"}
        return {"type": "exited", "exit_code": exit_code}
