"""Running one of the collection's playbooks. Only this file touches ansible-runner."""

import contextlib
import fcntl
import json
import locale
import os
import re
import shlex
import socket
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO, Any, NoReturn

from ansible_runner import Runner, RunnerConfig

from ._errors import InvalidJob

_COLLECTIONS = Path(__file__).parent.parent / "ansible_collections"
# Nobody sees Ansible's terminal. An empty answer turns a prompt into an error that names it.
_PROMPTS = {r"(?i)(password|passphrase)[^\n]*: $": "", r"continue connecting[^\n]*\? $": "no"}
_CLEARING_TIMEOUT = 10
# The newest Ansible keeps a socket in Python's temporary folder. Setting TMPDIR would also move a local job's files.
_ANSIBLE_PLAYBOOK = """
import runpy, sys, tempfile
tempfile.tempdir = sys.argv.pop(1)
runpy.run_module("ansible.cli.playbook", run_name="__main__", alter_sys=True)
"""


@dataclass(frozen=True)
class Settings:
    """What `ansible-playbook` would take on its command line."""

    inventory: Sequence[str] = ()
    extra_vars: Sequence[str | Mapping[str, Any]] = field(default=(), repr=False)
    limit: str | None = None
    verbosity: int = 0
    folder: str = field(default_factory=os.getcwd)  # Where ansible.cfg and relative paths are sought.


def play(
    playbook: str, variables: Mapping[str, Any], settings: Settings, check: bool = False
) -> Generator[dict[str, Any], None, None]:
    """Yield the events of jobyard's plugins as they come, and last one named `exit`. Closing this stops Ansible."""
    for source in settings.inventory:
        if "," not in source and not _exists(source, settings):
            raise InvalidJob(f"{source}: there is no such inventory.")
    for extra in settings.extra_vars:
        if isinstance(extra, str) and extra[:1] == "@" and not _exists(extra[1:], settings):
            raise InvalidJob(f"{extra[1:]}: there is no such file of variables.")
    # A folder that is used twice would replay its old variables.
    with (
        tempfile.TemporaryDirectory(
            prefix="jobyard-", dir=_short_temporary_folder(), ignore_cleanup_errors=True
        ) as name,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        private = Path(name)
        listener.bind(str(private / "events"))
        listener.listen(128)
        config = _configure(private, playbook, variables, settings, check)
        output: deque[str] = deque(maxlen=200)
        is_abandoned = threading.Event()

        def on_output(event: dict[str, Any]) -> bool:
            if event.get("stdout"):
                output.append(event["stdout"])
                if settings.verbosity:
                    print(event["stdout"], file=sys.stderr)
            return False  # Keep no file of it.

        with _awaiting_workers(private), ThreadPoolExecutor(1) as pool:
            running = pool.submit(_run, config, on_output, is_abandoned.is_set)
            try:
                yield from _events(listener, running.done)
            finally:
                is_abandoned.set()
        yield {"event": "exit", "code": running.result(), "output": re.sub(r"\x1b\[[0-9;]*m|\r", "", "\n".join(output))}


@contextlib.contextmanager
def _awaiting_workers(private: Path) -> Iterator[None]:
    """Ansible's workers outlive its kill. They clear up when the socket goes, and share a lock until they are done."""
    with (private / "busy").open("wb") as lock:
        try:
            yield
        finally:
            (private / "events").unlink(missing_ok=True)
            deadline = time.monotonic() + _CLEARING_TIMEOUT
            while _is_locked(lock) and time.monotonic() < deadline:
                time.sleep(0.02)


def _is_locked(lock: IO[bytes]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    fcntl.flock(lock, fcntl.LOCK_UN)
    return False


def _exists(path: str, settings: Settings) -> bool:
    return Path(settings.folder, os.path.expanduser(path)).exists()


def _short_temporary_folder() -> str:
    """A socket's whole path must fit into about 100 bytes, and Ansible's lies 49 bytes below this folder."""
    return tempfile.gettempdir() if len(tempfile.gettempdirb()) < 50 else "/tmp"


def _events(listener: socket.socket, is_over: Callable[[], bool]) -> Iterator[dict[str, Any]]:
    listener.settimeout(0.02)
    while True:
        was_over = is_over()
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            if was_over:
                return
            continue
        with connection, connection.makefile("rb") as stream:
            event = json.load(stream)
        yield event


def _run(config: RunnerConfig, on_output: Callable[[dict[str, Any]], bool], is_abandoned: Callable[[], bool]) -> int:
    def on_status(status: dict[str, Any], runner_config: RunnerConfig) -> None:
        if status["status"] == "running":  # Runner has just written the whole environment there, secrets included.
            Path(runner_config.artifact_dir, "command").unlink()

    runner = Runner(config, event_handler=on_output, status_handler=on_status, cancel_callback=is_abandoned)
    return int(runner.run()[1])


def _configure(
    private: Path, playbook: str, variables: Mapping[str, Any], settings: Settings, check: bool
) -> RunnerConfig:
    # A collection beside the playbook comes before any other copy, and leaves the user's search path as it is.
    own = private / "collections" / "ansible_collections" / "jobyard"
    own.parent.mkdir(parents=True)
    own.symlink_to(_COLLECTIONS / "jobyard")
    (private / "play.yml").write_text(f"- ansible.builtin.import_playbook: jobyard.core.{playbook}\n")
    arguments = [f"--inventory={source}" for source in settings.inventory] + ["--check"] * check
    for number, extra in enumerate([*settings.extra_vars, variables]):
        if isinstance(extra, Mapping):
            path = private / f"variables-{number}.json"
            path.write_text(json.dumps(_literal(extra), default=_refuse))
        arguments.append(f"--extra-vars={extra if isinstance(extra, str) else f'@{path}'}")
    environment = {"__JOBYARD_EVENTS": str(private / "events"), "ANSIBLE_LOCAL_TEMP": str(private / "tmp")}
    # Left to itself Ansible would go on without a broken inventory, and its warning would not be seen.
    strictness = "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED"
    environment[strictness] = os.environ.get(strictness, "true")
    if not _has_usable_locale():
        environment["LC_ALL"] = "C.UTF-8"
    # Without this file Runner drops the settings that it is given, and looks for a cancel only every five seconds.
    (private / "env").mkdir()
    (private / "env" / "settings").write_text(json.dumps({"pexpect_timeout": 0.1, "suppress_output_file": True}))
    config = RunnerConfig(
        str(private),
        playbook=str(private / "play.yml"),
        project_dir=settings.folder,
        cmdline=shlex.join(arguments),
        limit=settings.limit,
        verbosity=settings.verbosity,
        envvars=environment,
        passwords=dict(_PROMPTS),
        fact_cache_type=None,
        omit_event_data=True,
        quiet=True,
    )
    config.prepare()
    # Runner looks for Ansible on PATH, and turns host-key checking off even against ansible.cfg.
    # Python's warnings about Ansible's own code are of no use to our users.
    config.command[:1] = [sys.executable, "-P", "-Wignore", "-c", _ANSIBLE_PLAYBOOK, str(private)]
    if "ANSIBLE_HOST_KEY_CHECKING" not in os.environ:
        del config.env["ANSIBLE_HOST_KEY_CHECKING"]
    return config


def _literal(value: Any) -> Any:
    """Mark text so that Ansible does not template it."""
    if isinstance(value, str | os.PathLike):
        return {"__ansible_unsafe": os.fspath(value)}
    if isinstance(value, Mapping):
        return {key: _literal(each) for key, each in value.items()}
    return [_literal(each) for each in value] if isinstance(value, list | tuple) else value


def _refuse(value: Any) -> NoReturn:
    raise InvalidJob(f"Ansible cannot take a {type(value).__name__}. Give text, a number, a list or a mapping.")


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
