"""Starting the runtime on the controller itself."""

from __future__ import annotations

import os
import threading

from ansible.utils.display import Display

from ...module_utils._job.errors import NoConnection, Unreachable
from .bootstrap import Bootstrap
from .handshake import LONGEST_START, Ended, Handshake, Silent, cause_of
from .plugins import HostPlugins
from .process import Process


class LocalConnector:
    seconds_asking = 0.0

    def __init__(self, plugins: HostPlugins, bootstrap: Bootstrap) -> None:
        self._plugins = plugins
        self._bootstrap = bootstrap
        self._environment = dict(os.environ)

    def connect(self, closing: threading.Event, suspects_master: bool) -> tuple[Process, bytes]:
        plugins = self._plugins
        Display().vvv("EXEC /bin/sh (jobyard's runtime)", host=plugins.host)
        process = Process(
            ["/bin/sh", "-c", plugins.command(self._bootstrap.command())],
            self._environment,
            folder=plugins.base_folder,
            stdin_is_terminal=plugins.changes_user and bool(plugins.become_password()),
        )
        try:
            return process, Handshake(process, plugins, self._bootstrap, closing).run(LONGEST_START)
        except BaseException as error:
            process.close()
            if isinstance(error, Ended):
                raise Unreachable(f"On {plugins.host}, {cause_of(error)}") from None
            if isinstance(error, Silent):
                raise NoConnection(f"On {plugins.host}, Python has not started in {LONGEST_START}s.") from None
            raise

    def changed_variables(self) -> dict[str, str | None]:
        """What the runtime lacks of the caller's environment. dash drops the names of bash's exported functions."""
        now = dict(os.environ)
        names = {name for name in {*now, *self._environment} if now.get(name) != self._environment.get(name)}
        names |= {name for name in now if not (name.isascii() and name.isidentifier())}
        return {name: now.get(name) for name in names - self._plugins.environment.keys()}
