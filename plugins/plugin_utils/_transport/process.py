"""The process at the controller's end of a pipe: ssh, or for a local target a shell. Nothing here blocks for long."""

from __future__ import annotations

import contextlib
import os
import pty
import select
import subprocess
import threading
from collections.abc import Mapping

from ...module_utils._job.typed import known
from ...module_utils._runtime.frames import PIECE_SIZE

_MOST_ERROR_BYTES = 64_000
# Lines of ours, of become, of `ssh -v`, and of an ssh whose proxy has already said why it fails.
_CHATTER = (
    *("jobyard-", "BECOME-SUCCESS-", "Shared connection to "),
    *("debug", "OpenSSH_", "Authenticated ", "Transferred: ", "Bytes per second: "),
    *("Connection closed by UNKNOWN", "kex_exchange_identification: ", "stdio forwarding failed"),
)


class Process:
    def __init__(
        self,
        argv: list[str],
        environment: Mapping[str, str],
        *,
        folder: str | None = None,
        stdin_is_terminal: bool = False,
    ) -> None:
        if stdin_is_terminal:
            self._input, theirs = pty.openpty()
        else:
            theirs, self._input = os.pipe()
        try:
            # In a session of its own, Ctrl-C does not reach it, and ssh puts its questions to askpass.
            self._popen = subprocess.Popen(
                argv,
                cwd=folder,
                env=environment,
                stdin=theirs,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError:
            os.close(self._input)
            raise
        finally:
            os.close(theirs)
        self._output_files = (known(self._popen.stdout), known(self._popen.stderr))
        self._output = known(self._popen.stdout).fileno()
        self._poll = select.poll()
        for file in self._output_files:
            self._poll.register(file, select.POLLIN)
        os.set_blocking(self._input, False)
        self._input_lock = threading.Lock()
        self._is_input_open = True
        self._watchdog: subprocess.Popen[bytes] | None = None
        self.errors = b""  # The end of stderr.

    def tie_to_this_process(self) -> None:
        """Have it ended even if this process is killed. Through a terminal, the end of its input tells it nothing."""
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read -r _; kill {self._popen.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def read(self, timeout: float) -> bytes | None:
        """What stdout has: None if nothing so far, and empty at its end."""
        data = None
        for descriptor, _ in self._poll.poll(timeout * 1000):
            piece = os.read(descriptor, PIECE_SIZE)
            if descriptor == self._output:
                data = piece
            else:
                self.errors = (self.errors + piece)[-_MOST_ERROR_BYTES:]
            if not piece:
                self._poll.unregister(descriptor)
        return data

    def write(self, data: bytes | bytearray, timeout: float) -> int:
        """Return how much was written. Raises OSError if nothing ever will be."""
        with self._input_lock:
            if not self._is_input_open:
                raise BrokenPipeError
            with contextlib.suppress(BlockingIOError):
                return os.write(self._input, data)
            poll = select.poll()
            poll.register(self._input, select.POLLOUT)
            poll.poll(timeout * 1000)
            return 0

    def exit_status(self) -> int | None:
        """For when stdout has ended. It also reads the last of stderr."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(2)
        self.read(0)
        return self._popen.returncode

    def stop(self) -> None:
        """From any thread. The runtime ends when its input does; what it has begun goes on."""
        self._popen.terminate()
        with self._input_lock:
            if self._is_input_open:
                self._is_input_open = False
                os.close(self._input)

    def close(self) -> None:
        """From the thread that reads."""
        self.stop()
        if self._watchdog:
            self._watchdog.kill()
            self._watchdog.communicate()
        for file in self._output_files:
            file.close()
        try:
            self._popen.wait(1)
        except subprocess.TimeoutExpired:
            self._popen.kill()
            self._popen.wait()


def last_words(*outputs: bytes) -> str:
    """The last line that says something, of the first output that has one."""
    for output in outputs:
        lines = [line.strip() for line in output.decode(errors="replace").splitlines()]
        lines = [line for line in lines if line and not line.startswith(_CHATTER)]
        if lines:
            return lines[-1]
    return ""
