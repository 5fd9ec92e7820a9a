"""A connection that cannot hold a pipe, such as docker's or paramiko's. Each request is one command."""

from __future__ import annotations

import base64
import contextlib
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import IO, cast

from ansible import constants
from ansible.errors import AnsibleAuthenticationFailure, AnsibleConnectionFailure, AnsibleError

from ...module_utils._job.errors import LoginRefused, NoConnection, Unreachable
from ...module_utils._job.messages import Reply, Request
from ...module_utils._runtime import frames
from ...module_utils._runtime.frames import TEXT_PREFIX
from ...module_utils._runtime.loader import NEEDS_RUNTIME
from .._engine.threads import new_thread
from .bootstrap import Bootstrap
from .pipe import LONGEST_REQUEST, killed
from .plugins import HostPlugins
from .process import last_words

_MOST_STDIN_BYTES = 1 << 24  # Ansible takes a command's input from memory.
_FRAME = re.compile(re.escape(TEXT_PREFIX.decode()) + r"([\w+/=]+)")


class SingleCommands:
    def __init__(self, plugins: HostPlugins, bootstrap: Bootstrap) -> None:
        self._plugins = plugins
        self._bootstrap = bootstrap
        self._running = threading.Lock()  # A connection plugin runs one command at a time.
        self._is_closed = False
        self._refusal: str | None = None

    def request(
        self, message: Request, deadline: float | None, raise_if_abandoned: Callable[[], None] | None = None
    ) -> Reply:
        """Ansible's plugins know no deadline, so the command runs in a thread, which can be left behind."""
        reply: Future[Reply] = Future()
        new_thread(self._answer, message, raise_if_abandoned, reply).start()
        deadline = deadline or time.monotonic() + LONGEST_REQUEST
        while not self._is_closed and time.monotonic() < deadline:
            try:
                return reply.result(0.1)
            except TimeoutError:
                continue
        reply.cancel()
        host = self._plugins.host
        raise NoConnection(
            f"The connection to {host} was closed." if self._is_closed else f"{host} has not answered in time."
        )

    def close(self) -> None:
        self._is_closed = True
        with contextlib.suppress(AnsibleError):
            if self._running.acquire(blocking=False):
                self._plugins.connection.close()
            else:  # A request is under way. Its file may hold secrets, and under become cannot delete itself.
                self._plugins.delete_upload()

    def _answer(self, message: Request, raise_if_abandoned: Callable[[], None] | None, reply: Future[Reply]) -> None:
        with self._running:
            if reply.set_running_or_notify_cancel():
                try:
                    if raise_if_abandoned:
                        raise_if_abandoned()
                    reply.set_result(self._exchange(message))
                except BaseException as error:
                    reply.set_exception(error)

    def _exchange(self, message: Request) -> Reply:
        status, output, errors = self._run(message, with_runtime=False)
        if NEEDS_RUNTIME.decode().strip() in output:
            status, output, errors = self._run(message, with_runtime=True)
        assembly = frames.Assembly()
        for text in _FRAME.findall(output):
            frame = frames.unpack(base64.b64decode(text))
            if frame.kind == frames.END:
                return cast(Reply, assembly.message({}))
            if frame.kind == frames.ABORT:
                raise killed(self._plugins.host)
            assembly.add(frame)
        self._bootstrap.check_for_python(output)
        said = last_words(errors.encode(errors="replace"), output.encode(errors="replace"))
        raise Unreachable(f"On {self._plugins.host}, a command exited with {status}. {said}".strip())

    def _run(self, message: Request, with_runtime: bool) -> tuple[int, str, str]:
        host = self._plugins.host
        if self._refusal:
            raise LoginRefused(self._refusal)
        with tempfile.SpooledTemporaryFile(_MOST_STDIN_BYTES, dir=constants.DEFAULT_LOCAL_TMP) as file:
            file.write(self._bootstrap.first_input(with_runtime))
            for frame in frames.of_message(1, message):
                file.write(frame.packed())
            try:
                return self._run_with_input(file)
            except AnsibleAuthenticationFailure as error:
                self._refusal = f"{host} is unreachable: {error.message}"
                raise LoginRefused(self._refusal) from None
            except AnsibleConnectionFailure as error:
                raise NoConnection(f"{host} is unreachable: {error.message}") from None
            except AnsibleError as error:
                if self._plugins.become and "password" in error.message:
                    self._refusal = f"On {host}: {error.message}"
                    raise LoginRefused(self._refusal) from None
                raise Unreachable(f"On {host}: {error.message}") from None

    def _run_with_input(self, file: IO[bytes]) -> tuple[int, str, str]:
        plugins, size = self._plugins, file.tell()
        file.seek(0)
        if plugins.takes_stdin and size <= _MOST_STDIN_BYTES:
            return plugins.execute(self._bootstrap.command(), file.read())
        try:
            with tempfile.NamedTemporaryFile(dir=constants.DEFAULT_LOCAL_TMP) as named:
                shutil.copyfileobj(file, named)
                named.flush()
                uploaded = plugins.upload(named.name)
            return plugins.execute(self._bootstrap.command(uploaded), None)
        finally:
            plugins.delete_upload()
