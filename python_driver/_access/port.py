"""A port on this machine's loopback, whose connections are carried to a job's node."""

import contextlib
import itertools
import socket
import time

from ansible_collections.jobyard.core.plugins.module_utils._access import notes
from ansible_collections.jobyard.core.plugins.module_utils._access.multiplexer import Multiplexer, in_thread
from ansible_collections.jobyard.core.plugins.module_utils._machine import network

from .._errors import InvalidJob
from .._terminal import Terminal
from .end import UsersEnd
from .peers import is_another_users

_ADDRESS = "127.0.0.1"


class PortEnd(UsersEnd):
    def __init__(self, terminal: Terminal, own_port: int, jobs_port: int) -> None:
        super().__init__(terminal)
        self._own_port = own_port
        self._jobs_port = jobs_port

    def _wanted(self) -> notes.Note:
        return {"type": "port_wanted", "port": self._jobs_port}

    def _serve(self, job: Multiplexer, ready: notes.Ready) -> None:
        with self._listen(ready["network"]) as listener:
            in_thread(self._accept, job, listener)
            print(f"http://{_ADDRESS}:{listener.getsockname()[1]}", flush=True)
            self._terminal.notice(
                f"It leads to port {self._jobs_port} of {self._title} on {self._host}. Ctrl-C ends it."
            )
            problem = None
            while (note := job.notes.get())["type"] == "connected":
                if note["problem"] not in (None, problem):
                    self._terminal.warning(
                        f"Nothing answers on port {self._jobs_port} of {self._host}: {note['problem']}."
                    )
                problem = note["problem"]
        if note["type"] == "job_ended":
            self._terminal.notice(f"{self._title} is no longer running on {self._host}.")
            self.exit_code = 0

    def _listen(self, jobs_network: str) -> socket.socket:
        mend = f"Choose another with LOCAL:{self._jobs_port}, or take any free one with 0:{self._jobs_port}."
        # It would take the port from the job, and lead each connection back to itself.
        if self._own_port == self._jobs_port and jobs_network == network.identity():
            raise InvalidJob(f"The job runs on this machine, so its port is at {_ADDRESS}:{self._jobs_port} already.")
        try:
            return socket.create_server((_ADDRESS, self._own_port))
        except OSError as error:
            reason = (error.strerror or "").partition(" (")[0]
            raise InvalidJob(f"Port {self._own_port} cannot be used here: {reason}. {mend}") from None

    def _accept(self, job: Multiplexer, listener: socket.socket) -> None:
        flows = itertools.count(1)
        while listener.fileno() >= 0:
            try:
                connection, _ = listener.accept()
            except OSError:  # As when there are too many open files.
                time.sleep(0.1)
                continue
            in_thread(self._carry, job, next(flows), connection)

    def _carry(self, job: Multiplexer, flow: int, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            if is_another_users(connection):
                self._terminal.warning("A connection from another user of this machine was refused.")
                return
            job.tell({"type": "connect", "flow": flow})
            job.carry(flow, connection)
