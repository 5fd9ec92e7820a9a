"""One host's runtime, reached through Ansible's own plugins. It sends a request, and gets the reply."""

from __future__ import annotations

import copy
import socket
import threading
from collections.abc import Callable
from typing import Any

from ansible.plugins.action import ActionBase

from ...module_utils._job.errors import InvalidJob, NoConnection
from ...module_utils._job.messages import Reply, Request
from .bootstrap import Bootstrap
from .local import LocalConnector
from .pipe import Connector, Pipe
from .plugins import HostPlugins
from .single_commands import SingleCommands
from .ssh import SshConnector


class Link:
    """Safe to use from many threads at once. It connects on the first request, and again after a loss."""

    def __init__(self, action: ActionBase, host: str, variables: dict[str, Any], home: str | None) -> None:
        """`variables` are this host's own, and `home` is its jobyard_home. `action` may be running for another host."""
        self._host = host
        self._home = home
        self._plugins = HostPlugins(action, host, variables)
        self.has_become = bool(self._plugins.become)
        self.is_caller = self._transport == "local" and not self.has_become
        self.environment_names = sorted(self._plugins.environment)
        self._set_up(shares_masters=True)

    @property
    def _transport(self) -> str:
        return str(self._plugins.connection.transport)

    def _set_up(self, shares_masters: bool) -> None:
        self._lock = threading.Lock()
        self._is_closed = False
        self._pipe: Pipe | None = None
        self._way: Connector | SingleCommands
        if self._transport == "ssh":
            self._way = SshConnector(self._plugins, Bootstrap(self._plugins, self._home), shares_masters)
        elif self._transport == "local":
            self._way = LocalConnector(self._plugins, Bootstrap(self._plugins, self._home))
        else:
            self._way = SingleCommands(self._plugins, Bootstrap(self._plugins, self._home, is_one_request=True))

    def request(
        self, message: Request, deadline: float | None = None, raise_if_abandoned: Callable[[], None] | None = None
    ) -> Reply:
        """`deadline` is by time.monotonic(). Raises NoConnection, which does not say whether the request has run.

        Until the request has been sent in full, `raise_if_abandoned` can withdraw it by raising.
        """
        return self._channel().request(self._with_variables(message), deadline, raise_if_abandoned)

    def converse(self, message: Request, peer: socket.socket) -> Reply:
        """A request during which bytes pass both ways, between `peer` and the operation."""
        channel = self._channel()
        if isinstance(channel, SingleCommands):
            raise InvalidJob(
                f"{self._host} has ansible_connection: {self._transport}, which cannot carry a shell or a port. "
                "They need ssh or local."
            )
        return channel.converse(self._with_variables(message), peer)

    def _with_variables(self, message: Request) -> Request:
        if self.is_caller and isinstance(self._way, LocalConnector):
            return {**message, "changed_variables": self._way.changed_variables()}
        return message

    def separate(self) -> Link | None:
        """A link with a login of its own, which ends when it is closed. None unless the connection is ssh."""
        if self._transport != "ssh":
            return None
        other = copy.copy(self)
        other._set_up(shares_masters=False)
        return other

    def close(self) -> None:
        """Requests under way raise NoConnection. One that the target has begun still runs to its end there."""
        with self._lock:
            self._is_closed = True
        if isinstance(self._way, SingleCommands):
            self._way.close()
        elif self._pipe:
            self._pipe.close()

    def _channel(self) -> Pipe | SingleCommands:
        with self._lock:
            if self._is_closed:
                raise NoConnection(f"The connection to {self._host} was closed.")
            if isinstance(self._way, SingleCommands):
                return self._way
            if self._pipe is None or self._pipe.failure:
                self._pipe = Pipe(self._host, self._way, suspects_master=bool(self._pipe and self._pipe.fell_silent))
            return self._pipe
