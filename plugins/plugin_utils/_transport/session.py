"""The playbook's end of a session: it takes the driver's calls, and sends back what the engine reports."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ansible.plugins.action import ActionBase

from ...module_utils._job.errors import JobError, Unreachable
from ...module_utils._job.messages import DetectReply, Diff, DiskRow, Finding, GpusReply
from ...module_utils._job.typed import known
from ...module_utils._job.types import Record, State
from ...module_utils._store.logs import harmless
from .._engine.calls import Request, prepare
from .._engine.report import CollectedCalls, PlacedCalls, Report
from .._engine.threads import new_thread
from . import askpass
from . import session_protocol as protocol
from .play import Play
from .plugin_loading import ABANDON_SIGNAL

Call = Callable[[Report], object]
_WATCH_INTERVAL = 0.2
_UNWINDING_TIMEOUT = 2
_CLEARING_TIMEOUT = 5


class Abandoned(BaseException):
    """Nobody waits for this call any more."""


class _SessionEnded(BaseException):
    pass


class DriverReport(Report):
    """Ansible's output would pass through its log file and a limit on size, so this goes around it."""

    is_for_the_command = True  # Python's callers are shown no notices.

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._sending = threading.Lock()
        self._asking = threading.Lock()

    def check(self) -> None:
        if _is_closed(self._connection):
            raise Abandoned

    def ask(self, question: str, is_secret: bool) -> str | None:
        with self._asking, contextlib.suppress(Abandoned), self._open():
            self._send("question", text=harmless(question), is_secret=is_secret)
            answer: str | None = protocol.receive(self._connection).details["text"]
            return answer
        return None

    def log(self, text: str) -> None:
        with self._sending, self._open():
            protocol.send_log(self._connection, text)

    def status(self, text: str) -> None:
        self._send("status", text=harmless(text))

    def progress(self, name: str, counts: Mapping[State, int], message: str) -> None:
        self._send("progress", name=name, counts=counts, message=message)

    def notice(self, text: str) -> None:
        self._send("notice", text=harmless(text))

    def warning(self, text: str) -> None:
        self._send("warning", text=harmless(text))

    def accepted(self, record: Record, action: str, diff: Diff) -> None:
        self._send("accepted", record=record, action=action, diff=diff)

    def several(self, names: list[str]) -> None:
        self._send("several", names=names)

    def ended(self, record: Record) -> None:
        self._send("ended", record=record)

    def records(self, records: list[Record], host: str) -> None:
        self._send("records", records=records, host=host)

    def watched(self, troubles: dict[str, str]) -> None:
        self._send("watched", troubles={host: harmless(trouble) for host, trouble in troubles.items()})

    def gpus(self, gpus: GpusReply, host: str) -> None:
        self._send("gpus", gpus=gpus, host=host)

    def stream(self, title: str, host: str, is_running: bool) -> socket.socket:
        with self._asking, self._open():
            self._send("stream", title=title, host=host, is_running=is_running)
            return protocol.receive_stream(self._connection)

    def placed(self, calls: PlacedCalls) -> None:
        self._send("placed", calls=calls)

    def collected(self, calls: CollectedCalls) -> None:
        self._send("collected", calls=calls)

    def fetched(self, folder: str, names: list[str]) -> None:
        self._send("fetched", folder=folder, names=names)

    def disk(self, rows: list[DiskRow]) -> None:
        self._send("disk", rows=rows)

    def error(self, error: JobError, is_minor: bool = False) -> None:
        self._send("error", kind=error.kind, message=harmless(str(error)), is_minor=is_minor)

    def detected(self, found: DetectReply, backend: str | None, variables: list[str]) -> None:
        self._send("detected", found=found, backend=backend, variables=variables)

    def findings(self, findings: list[Finding], host: str, unchecked: int) -> None:
        self._send("findings", findings=findings, host=host, unchecked=unchecked)

    def done(self) -> None:
        self._send("done")

    def _send(self, event: str, /, **details: object) -> None:
        with self._sending, self._open():
            protocol.send(self._connection, event, details)

    @contextlib.contextmanager
    def _open(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise Abandoned from None


def serve_driver(action: ActionBase, task_vars: dict[str, Any]) -> None:
    action._task.vars = {}  # They are only there to let the task start, and would outrank the inventory's.
    play = Play(action, task_vars, os.environ[protocol.LIMIT_VARIABLE] or None)
    _Server(os.environ[protocol.FOLDER_VARIABLE], play).serve()


class _Server:
    def __init__(self, folder: str, play: Play) -> None:
        self._folder = folder
        self._play = play
        self._calls: dict[threading.Thread, socket.socket] = {}
        self._first_environment = dict(os.environ)
        self._environment_changes: Mapping[str, str | None] = {}
        self._preparing: socket.socket | None = None  # Of the call whose job files the main thread is reading.
        self._is_ending = self._is_clearing_up = False
        self._ansible = os.getppid()

    def serve(self) -> None:
        """Take calls until the driver closes the session or dies, or Ansible does."""
        with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as lifeline:
            try:
                listener.bind(os.path.join(self._folder, protocol.CALLS))
                listener.listen(socket.SOMAXCONN)
                lifeline.connect(os.path.join(self._folder, protocol.LIFELINE))
            except (FileNotFoundError, ConnectionError):  # The driver has gone while Ansible was starting.
                return
            try:
                with contextlib.suppress(_SessionEnded):
                    self._handle_signals()
                    threading.Thread(target=self._watch, args=(lifeline,), daemon=True).start()
                    while True:
                        self._begin(listener.accept()[0])
            finally:
                self._is_clearing_up = True
                listener.close()
                self._end_calls()

    def _handle_signals(self) -> None:
        """The main thread may be busy with a slow template, so the watcher reaches it by signals."""

        def end(_number: int, _frame: object) -> None:
            if not self._is_ending and not self._is_clearing_up:
                self._is_ending = True
                raise _SessionEnded

        def abandon(_number: int, _frame: object) -> None:
            if self._preparing and _is_closed(self._preparing):
                self._preparing = None
                raise Abandoned

        signal.signal(signal.SIGINT, end)
        signal.signal(signal.SIGTERM, end)
        signal.signal(ABANDON_SIGNAL, abandon)

    def _watch(self, lifeline: socket.socket) -> None:
        main = known(threading.main_thread().ident)
        with contextlib.suppress(OSError, ValueError):  # The main thread has closed the lifeline.
            while not select.select([lifeline], [], [], _WATCH_INTERVAL)[0] and self._is_ansible_alive():
                if (preparing := self._preparing) and _is_closed(preparing):
                    signal.pthread_kill(main, ABANDON_SIGNAL)
            # Python overlooks a signal that comes just before a blocking call, and a template may swallow its error.
            while not self._is_clearing_up:
                signal.pthread_kill(main, signal.SIGTERM)
                time.sleep(_UNWINDING_TIMEOUT)
                self._is_ending = False

    def _is_ansible_alive(self) -> bool:
        return os.getppid() == self._ansible

    def _begin(self, connection: socket.socket) -> None:
        try:
            details = protocol.receive(connection).details
            self._take_environment(details["environment"])
            call = self._prepared(details["request"], connection)
        except (ConnectionError, Abandoned):
            connection.close()
            return
        thread = new_thread(self._carry_out, call, connection, details["has_terminal"], details["log_is_on_terminal"])
        self._calls[thread] = connection
        thread.start()

    def _prepared(self, request: Request, connection: socket.socket) -> Call | Exception:
        """Only the main thread may read job files. The rest of a call has a thread of its own."""
        try:
            self._preparing = connection
            return prepare(request, self._play)
        except Exception as error:
            return error
        finally:
            self._preparing = None

    def _take_environment(self, changes: Mapping[str, str | None]) -> None:
        """Secrets, hooks and local jobs get the caller's variables as they are now. None stands for an unset one."""
        for name in {*self._environment_changes, *changes}:
            value = changes.get(name, self._first_environment.get(name))
            if value is None:
                os.environ.pop(name, None)
            elif value != os.environ.get(name):
                os.environ[name] = value
        self._environment_changes = changes

    def _carry_out(
        self, call: Call | Exception, connection: socket.socket, has_terminal: bool, log_is_on_terminal: bool
    ) -> None:
        report = DriverReport(connection)
        report.log_is_on_terminal = log_is_on_terminal
        askpass.USER.set(report if has_terminal else None)
        with connection, contextlib.suppress(Abandoned):
            try:
                if isinstance(call, Exception):
                    raise call
                report.check()
                call(report)
            except JobError as error:
                report.error(error)
            except Exception:
                if not self._is_ansible_alive():  # The driver is deleting the session's files.
                    raise Abandoned from None
                report.error(Unreachable(f"jobyard has met an error of its own:\n{traceback.format_exc()}"))
            report.done()
        del self._calls[threading.current_thread()]

    def _end_calls(self) -> None:
        """Calls that are under way get a moment to delete what they have half written."""
        calls = self._calls.copy()
        for connection in calls.values():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._play.close()
        deadline = time.monotonic() + _CLEARING_TIMEOUT
        for thread in calls:
            if thread.is_alive():
                thread.join(max(0, deadline - time.monotonic()))


def _is_closed(connection: socket.socket) -> bool:
    try:
        return not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
