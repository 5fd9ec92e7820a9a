"""The GPU memory of the job's own processes, as nvidia-smi tells it."""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Callable, Container

from .loop import Loop
from .output import Pipe

_QUERY = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
_FIRST_WAIT = 0.5
_SHORTEST_INTERVAL = 1.0
_SHARE_OF_A_CORE = 0.004
# A slow nvidia-smi may take a larger share to be asked this often.
_LONG_INTERVAL = 5.0
_LARGEST_SHARE = 0.02
# Whatever it costs, no pause is longer than this part of the run so far, or a short job would go unseen.
_SHARE_OF_THE_RUN = 0.25


class GpuWatch:
    def __init__(
        self, loop: Loop, environment: dict[bytes, bytes], helpers: set[int], members: Callable[[], Container[int]]
    ) -> None:
        """The pid of a query is in `helpers` while it runs."""
        self.peak: int | None = None
        self.is_over = False
        self._loop = loop
        self._environment = environment
        self._helpers = helpers
        self._members = members
        self._answer = bytearray()
        self._began_at = time.monotonic()
        loop.after(_FIRST_WAIT, self._ask)

    def _ask(self) -> None:
        if self.is_over:
            return
        self._answer.clear()
        self._pipe = Pipe(self._loop, self._answer.extend)
        try:
            self._query = subprocess.Popen(
                _QUERY,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=self._pipe.write_end,
                stderr=subprocess.DEVNULL,
            )
            self._helpers.add(self._query.pid)
        except OSError:
            self.is_over = True
        finally:
            os.close(self._pipe.write_end)

    def answered(self, exit_code: int, cpu_seconds: float) -> None:
        self._helpers.discard(self._query.pid)
        self._query.returncode = exit_code
        self._pipe.drain()
        # A process has a line for each GPU. Where the driver cannot tell, the line says [N/A].
        lines, members = re.findall(rb"^ *(\d+), *(\d+)", self._answer, re.MULTILINE), self._members()
        used = sum(int(mebibytes) << 20 for pid, mebibytes in lines if int(pid) in members)
        self.peak = max(self.peak or 0, used) or None
        self._loop.after(pause_after(cpu_seconds, time.monotonic() - self._began_at), self._ask)


def pause_after(cpu_seconds: float, elapsed: float) -> float:
    affordable = min(cpu_seconds / _SHARE_OF_A_CORE, max(_LONG_INTERVAL, cpu_seconds / _LARGEST_SHARE))
    return max(_SHORTEST_INTERVAL, min(affordable, elapsed * _SHARE_OF_THE_RUN))
