"""Asking nvidia-smi who computes. That can take longer than a gang may be silent, so nothing waits for it."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable

from ...._job.errors import Unavailable
from ...._job.types import GpuPool
from ...._machine import gpus
from ...._supervisor.loop import Loop

# The exit code comes with the output, since a sweep's supervisor reaps all its children elsewhere.
_WITH_EXIT_CODE = '"$@" 2>&1; printf "\\n%d" $?'


class ProcessQuery:
    def __init__(
        self, loop: Loop, pool: GpuPool, on_answer: Callable[[dict[str, gpus.Computing] | Unavailable], None]
    ) -> None:
        self._loop = loop
        self._on_answer = on_answer
        self._output = b""
        self._pipe, write_end = os.pipe()
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WITH_EXIT_CODE, "sh", pool["nvidia_smi"], *gpus.PROCESS_QUERY],
            env={**os.environ, **pool["variables"]},
            stdin=subprocess.DEVNULL,
            stdout=write_end,
            start_new_session=True,
        )
        os.close(write_end)
        loop.readers[self._pipe] = self._read
        self._is_open = True
        loop.after(gpus.TIMEOUT, self._time_out)

    def abandon(self) -> None:
        self._close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _time_out(self) -> None:
        if self._is_open:
            self.abandon()
            self._on_answer(Unavailable(gpus.SILENCE))

    def _read(self) -> None:
        more = os.read(self._pipe, 1 << 16)
        self._output += more
        if more:
            return
        self._close()
        self._process.wait()
        answer, _, exit_code = self._output.decode(errors="replace").rpartition("\n")
        try:
            found = gpus.computing_in(int(exit_code) if exit_code.isdecimal() else 1, answer)
        except Unavailable as error:
            self._on_answer(error)
        else:
            self._on_answer(found)

    def _close(self) -> None:
        self._is_open = False
        del self._loop.readers[self._pipe]
        os.close(self._pipe)
