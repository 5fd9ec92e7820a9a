"""The session's playbook, as a process. Only this file touches ansible-runner."""

import contextlib
import locale
import os
import shlex
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ansible_collections.jobyard.core.plugins.plugin_utils._transport import session_protocol as protocol

from . import _ansible_errors, _prompts, _sent_variables
from ._errors import InvalidJob

if TYPE_CHECKING:
    from ansible_runner import RunnerConfig

_COLLECTIONS = Path(__file__).parent.parent / "ansible_collections"
_CLEARING_TIMEOUT = 10
# Whatever the user has configured, the task has to run, and its errors have to be readable.
_FIXED_SETTINGS = {
    "ANSIBLE_RUN_TAGS": "all",
    "ANSIBLE_SKIP_TAGS": "never",
    "ANSIBLE_STDOUT_CALLBACK": "ansible.builtin.default",
    "ANSIBLE_CALLBACK_RESULT_FORMAT": "json",
    "ANSIBLE_DISPLAY_FAILED_STDERR": "true",
    "ANSIBLE_VERBOSE_TO_STDERR": "false",
    "ANSIBLE_RETRY_FILES_ENABLED": "false",
}


@dataclass(frozen=True)
class Settings:
    """What `ansible-playbook` would take on its command line."""

    inventory: Sequence[str] = ()
    extra_vars: Sequence[str | Mapping[str, object]] = field(default=(), repr=False)
    limit: str | None = None
    verbosity: int = 0
    folder: str = field(default_factory=os.getcwd)  # Where ansible.cfg and relative paths are sought.


class Playbook:
    """One `ansible-playbook`, which has been started. It ends when its lifeline closes, and so with this process."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._variables = _sent_variables.Sender(each for each in settings.extra_vars if not isinstance(each, str))
        self._folder = Path(tempfile.mkdtemp(prefix="jobyard-", dir=_short_temporary_folder()))
        self._listener = socket.socket(socket.AF_UNIX)
        self._lifeline: socket.socket | None = None
        self._accepting = threading.Lock()
        self.is_stopped = False
        self._has_exited = threading.Event()
        self._output = ""
        try:
            self._listener.bind(str(self._folder / protocol.LIFELINE))
            self._listener.listen()
            self._listener.settimeout(0.02)
            self._variables.start(self._folder)
            config = _configure(self._folder, settings)
        except BaseException:
            self.stop()
            shutil.rmtree(self._folder)
            raise
        self.environment: dict[str, str] = config.env  # As Ansible was started with it.
        is_launching = threading.Event()
        try:
            threading.Thread(target=self._run, args=(config, is_launching), name="jobyard", daemon=True).start()
            is_launching.wait()  # Or the caller's own work would hold that thread up.
        except BaseException:
            self.stop()
            raise

    @property
    def has_ended(self) -> bool:
        return self._has_exited.is_set()

    def wait_until_ready(self) -> None:
        """Raises what has kept Ansible from starting."""
        with self._accepting:
            if self._lifeline:
                return
            _check_files(self._settings)
            while not self._lifeline:
                if self.has_ended or self.is_stopped:
                    raise self.failure()
                with contextlib.suppress(OSError):  # The timeout, or another thread has closed the session.
                    self._lifeline = self._listener.accept()[0]
            self._listener.close()

    def connect(self) -> socket.socket | None:
        """A connection for one call, or None if the playbook has died."""
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(None)  # Whatever default the caller's program has set.
        try:
            connection.connect(str(self._folder / protocol.CALLS))
        except (ConnectionError, FileNotFoundError):
            connection.close()
            return None
        return connection

    def failure(self) -> Exception:
        """Why the playbook has ended without an answer."""
        self.close()
        return _ansible_errors.explain(self._output, self._settings.extra_vars, self._settings.folder)

    def stop(self) -> None:
        """Tell the playbook to end, and do not wait for that."""
        self.is_stopped = True
        self._variables.close()
        self._listener.close()
        if self._lifeline:
            with contextlib.suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """End the playbook, and wait until it has cleared up."""
        self.stop()
        deadline = time.monotonic() + _CLEARING_TIMEOUT
        if self._lifeline:
            # Ansible's worker holds the other end, and may have outlived its parent.
            with self._lifeline, contextlib.suppress(OSError):
                self._lifeline.settimeout(_CLEARING_TIMEOUT)
                self._lifeline.recv(1)
        else:
            while not self._signal(signal.SIGTERM) and time.monotonic() < deadline:
                time.sleep(0.01)
        if not self._has_exited.wait(max(0, deadline - time.monotonic())):
            self._signal(signal.SIGKILL)
            self._has_exited.wait(1)

    def disown(self) -> None:
        """In a forked child, whose copy of the lifeline would keep the playbook alive after the parent's death."""
        self._variables.close()
        self._listener.close()
        if self._lifeline:
            self._lifeline.close()
        self._has_exited = threading.Event()
        self._has_exited.set()

    def _signal(self, number: int) -> bool:
        """False if Ansible is too young to have noted its pid."""
        if self.has_ended:
            return True
        try:
            pid = int((self._folder / "pid").read_text())
        except (OSError, ValueError):
            return False
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(pid) == pid:  # With any inventory script that is running.
                os.killpg(pid, number)
            else:
                os.kill(pid, number)
        return True

    def _run(self, config: "RunnerConfig", is_launching: threading.Event) -> None:
        from ansible_runner import Runner

        note = Path(config.artifact_dir, "command")  # Runner writes the environment there, secrets included.

        def on_status(status: Mapping[str, object], runner_config: "RunnerConfig") -> None:
            if status["status"] == "running":
                note.unlink()
                is_launching.set()

        try:
            with (
                _kept_in_memory(note),
                open(_prompts.TERMINAL if _prompts.has_terminal() else os.devnull, "rb") as config.input_fd,
                open(os.dup(2) if self._settings.verbosity else os.devnull, "wb") as config.output_fd,
                (self._folder / "errors").open("a+b") as config.error_fd,
            ):
                Runner(config, status_handler=on_status).run()
                config.error_fd.seek(0)
                self._output = config.error_fd.read().decode(errors="replace")
            if self._settings.verbosity:
                print(self._output, end="", file=sys.stderr)
        except OSError as error:
            self._output = self._output or str(error)
        finally:
            self._variables.close()
            shutil.rmtree(self._folder, ignore_errors=True)
            self._has_exited.set()
            is_launching.set()


@contextlib.contextmanager
def _kept_in_memory(path: Path) -> Iterator[None]:
    """Where the system can, what this process writes to that path reaches no disk."""
    if not hasattr(os, "memfd_create"):
        yield
        return
    with open(os.memfd_create(path.name), "rb") as memory:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.symlink_to(f"/proc/self/fd/{memory.fileno()}")
        yield


def _check_files(settings: Settings) -> None:
    def exists(path: str) -> bool:
        return Path(settings.folder, os.path.expanduser(path)).exists()

    for source in settings.inventory:
        if "," not in source and not exists(source):
            raise InvalidJob(f"{source}: there is no such inventory.")
    for extra in settings.extra_vars:
        if isinstance(extra, str) and extra.startswith("@") and not exists(extra[1:]):
            raise InvalidJob(f"{extra[1:]}: there is no such file of variables.")


def _short_temporary_folder() -> str:
    """A socket's whole path must fit into about 100 bytes, and Ansible's lies 49 bytes below this folder."""
    return tempfile.gettempdir() if len(tempfile.gettempdirb()) < 50 else "/tmp"


def _configure(folder: Path, settings: Settings) -> "RunnerConfig":
    from ansible_runner import RunnerConfig  # Help and completion would pay for the import.

    # A collection beside the playbook comes before any other copy, and leaves the user's search path as it is.
    own = folder / "collections" / "ansible_collections" / "jobyard"
    own.parent.mkdir(parents=True)
    own.symlink_to(_COLLECTIONS / "jobyard")
    shutil.copyfile(own / "core" / "playbooks" / "_session.yml", folder / "session.yml")
    arguments = [f"--inventory={source}" for source in settings.inventory]
    for extra in settings.extra_vars:
        is_text = isinstance(extra, str)
        arguments.append(f"--extra-vars={extra}" if is_text else f"--fetch-vars={folder / _sent_variables.SOCKET}")
    config = RunnerConfig(
        str(folder),
        playbook=str(folder / "session.yml"),
        project_dir=settings.folder,
        cmdline=shlex.join(arguments),
        verbosity=settings.verbosity,
        fact_cache_type=None,
        quiet=True,
    )
    config.prepare()
    # Runner would give Ansible a terminal that nobody sees, and poll it.
    config.runner_mode = "subprocess"
    # Python's warnings about Ansible's own code are of no use to our users.
    python = [sys.executable, "-P", "-u", "-Wignore"]
    config.command[:1] = [*python, str(Path(__file__).with_name("_playbook_main.py")), str(folder), str(os.getpid())]
    # Runner's own variables would turn host-key checking off, and replace the user's callback_plugins.
    config.env = _environment(folder, settings)
    return config


def _environment(folder: Path, settings: Settings) -> dict[str, str]:
    # Runner cannot write down a variable that is not UTF-8. The first call brings those.
    environment = {name: value for name, value in os.environ.items() if _is_utf8(name + value)}
    environment |= _FIXED_SETTINGS
    environment["ANSIBLE_LOCAL_TEMP"] = str(folder / "tmp")
    environment[protocol.FOLDER_VARIABLE] = str(folder)
    # Ansible's own --limit would skip the play.
    environment[protocol.LIMIT_VARIABLE] = settings.limit or ""
    # Left to itself Ansible would go on without a broken inventory, and its warning would not be seen.
    environment.setdefault("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true")
    if not _has_usable_locale():
        environment["LC_ALL"] = "C.UTF-8"
    return environment


def _is_utf8(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


@cache
def _has_usable_locale() -> bool:
    """Ansible refuses to start under a locale that is not installed, or not UTF-8."""
    before = locale.setlocale(locale.LC_ALL)
    try:
        locale.setlocale(locale.LC_ALL, "")
        return locale.getencoding().lower().replace("-", "") == "utf8"
    except locale.Error:
        return False
    finally:
        locale.setlocale(locale.LC_ALL, before)
