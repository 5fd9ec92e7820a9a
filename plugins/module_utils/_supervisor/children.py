"""The processes that a node starts, and their masked output."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .._programs.shell import command_line
from .._programs.variables import as_bytes
from . import tree
from .loop import Loop
from .output import Output


class Program(NamedTuple):
    argv: list[str]
    environment: dict[bytes, bytes]
    folder: Path
    state: command_line.State | None = None  # What a setup has left.
    pass_fds: tuple[int, ...] = ()
    keeps_stdin: bool = False
    has_own_stderr: bool = False


class Children:
    def __init__(
        self, loop: Loop, secrets: list[str], log: Callable[[str, bool, bytes], None], before_exec: Callable[[], None]
    ) -> None:
        """`log` takes a source, whether the output is its own stderr, and the output."""
        self._loop = loop
        self._secrets = secrets
        self._log = log
        self._before_exec = before_exec
        self._outputs: list[Output] = []
        # The Popen objects are kept because a discarded one would reap its process behind our back.
        self._running: dict[int, tuple[subprocess.Popen[bytes], Callable[[int], None]]] = {}

    @property
    def pids(self) -> list[int]:
        return list(self._running)

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def members(self) -> list[int]:
        """The job's own processes on this node."""
        return tree.members()

    def when_started(self, callback: Callable[[], None]) -> None:
        """Call back as soon as one of those that `start` has been given runs."""
        callback()

    def stop(self) -> None:
        """Nothing more is to start."""

    def start(self, source: str, program: Program, on_exit: Callable[[int], None]) -> None:
        self._spawn(source, program, on_exit, self._before_exec)

    def _spawn(
        self, source: str, program: Program, on_exit: Callable[[int], None], before_exec: Callable[[], None] | None
    ) -> int | None:
        outputs = [self._output(source, is_stderr=False)]
        if program.has_own_stderr:
            outputs.append(self._output(source, is_stderr=True))
        try:
            child = subprocess.Popen(
                [as_bytes(argument) for argument in program.argv],
                cwd=program.folder,
                env={**program.environment, b"PWD": os.fsencode(program.folder)},
                stdin=None if program.keeps_stdin else subprocess.DEVNULL,
                stdout=outputs[0].pipe.write_end,
                stderr=outputs[-1].pipe.write_end,
                pass_fds=program.pass_fds,
                start_new_session=True,
                preexec_fn=before_exec,  # noqa: PLW1509 The meter's thread comes later.
            )
        except OSError as error:
            why = command_line.why_not_started(program.argv[0], program.folder, error)
            self._log(source, False, os.fsencode(why + "\n"))
            on_exit(127 if isinstance(error, FileNotFoundError) else 126)  # As a shell has it.
            return None
        else:
            self._running[child.pid] = child, on_exit
            return child.pid
        finally:
            for output in outputs:
                os.close(output.pipe.write_end)

    def _output(self, source: str, is_stderr: bool) -> Output:
        output = Output(self._loop, self._secrets, partial(self._log, source, is_stderr))
        self._outputs.append(output)
        return output

    def reaped(self, pid: int, exit_code: int) -> None:
        """The pid may also be that of an orphan which has fallen to this process."""
        if pid in self._running:
            child, on_exit = self._running.pop(pid)
            child.returncode = exit_code
            on_exit(exit_code)

    def set_paused(self, paused: bool) -> None:
        for output in self._outputs:
            output.pipe.set_paused(paused)

    def pass_on_output(self) -> None:
        """All that has been written so far."""
        for output in list(self._outputs):
            output.pipe.drain()
            if not output.pipe.is_open:
                output.close()
                self._outputs.remove(output)

    def close_outputs(self) -> None:
        for output in self._outputs:
            output.close()
