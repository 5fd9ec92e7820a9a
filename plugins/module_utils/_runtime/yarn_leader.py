"""The leader of a gang on YARN, and its log.

It is a process of its own because the master's calls to YARN and HDFS can block for longer than a gang may be silent.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from .._backends.yarn.hdfs import Hdfs
from .._job import processes
from .._job.store import Attempt, Run
from .._supervisor import tree
from .._supervisor.attempt import take_part
from .._supervisor.keeper import allow_files_for
from .._supervisor.seat import Seat

_MOST_BYTES_AT_ONCE = 16 << 20


class LeaderProcess:
    def __init__(self, run: Run, attempt: Attempt, seat: Seat) -> None:
        self._attempt = attempt
        self._pid = os.fork()
        if self._pid:
            return
        try:
            tree.signal_when_parent_dies(signal.SIGTERM)
            allow_files_for(len(seat.hosts))
            attempt.publish("verdict", take_part(run, attempt, seat)[0])
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(0)

    def is_running(self) -> bool:
        if self._pid and os.waitpid(self._pid, os.WNOHANG)[0]:
            self._pid = 0
        return bool(self._pid)

    def wait(self, seconds: float) -> None:
        """Pause, but no longer than a leader that is still running lasts."""
        deadline, was_running = time.monotonic() + seconds, self.is_running()
        while time.monotonic() < deadline and was_running == self.is_running():
            time.sleep(0.05)

    def stop(self) -> None:
        processes.send(filter(None, [self._pid]), signal.SIGTERM)

    def outcome(self) -> dict[str, Any] | None:
        return self._attempt.read("verdict")


class LogCopy:
    def __init__(self, source: Path, hdfs: Hdfs, path: str) -> None:
        self._source = source
        self._hdfs = hdfs
        self._path = path
        self._copied = 0
        self._is_sure = True

    def is_behind(self) -> bool:
        return self._source.exists() and self._source.stat().st_size > self._copied

    def copy(self) -> None:
        if not self._is_sure:
            # Any part of a write that failed may have arrived, and the length is final only once the file is closed.
            if self._copied:
                self._hdfs.append(self._path, b"")
                self._copied = self._hdfs.size(self._path) or 0
            self._is_sure = True
        if not self.is_behind():
            return
        with self._source.open("rb") as file:
            file.seek(self._copied)
            data = file.read(_MOST_BYTES_AT_ONCE)
        self._is_sure = False
        (self._hdfs.append if self._copied else self._hdfs.write)(self._path, data)
        self._copied, self._is_sure = self._copied + len(data), True
