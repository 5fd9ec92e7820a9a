"""Starting the runtime over ssh: which master to use, what to answer, and when never to try again."""

from __future__ import annotations

import errno
import os
import shlex
import socket
import subprocess
import threading
from functools import cached_property

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ...module_utils._job.errors import LoginRefused, NoConnection, Unreachable
from .askpass import Askpass, can_ask
from .bootstrap import Bootstrap
from .handshake import LONGEST_START, Ended, Handshake, Silent, cause_of
from .plugins import HostPlugins
from .process import Process, last_words

_SSH_FAILED = 255
# A master that works opens a session at once, but a login script may then be slow without printing anything.
_LONGEST_MASTER_SILENCE = 15
_SIGNS_OF_REFUSAL = ("Permission denied (", "Permission denied, ", "Too many authentication failures")
_UNKNOWN_HOST_KEY = "its host key is unknown or has changed. Connect with ssh once, check the key and accept it."
# Ansible sets these where it has no password to give.
_AGAINST_QUESTIONS = (
    "KbdInteractiveAuthentication=no",
    "PreferredAuthentications=gssapi-with-mic,gssapi-keyex,hostbased,publickey",
    "PasswordAuthentication=no",
)


class SshConnector:
    def __init__(self, plugins: HostPlugins, bootstrap: Bootstrap, shares_masters: bool) -> None:
        self._plugins = plugins
        self._bootstrap = bootstrap
        self._shares_masters = shares_masters
        self._refusal: LoginRefused | None = None
        self._askpass = Askpass()

    @property
    def seconds_asking(self) -> float:
        return self._askpass.seconds_asking

    def connect(self, closing: threading.Event, suspects_master: bool) -> tuple[Process, bytes]:
        """A master that is open costs no login, so it is tried even after a refusal."""
        masters = self._open_masters()
        is_login_first = suspects_master and not self._refusal
        for path in [] if is_login_first else masters:
            try:
                return self._through_master(path, closing)
            except Silent:
                is_login_first = True
            except Ended as ended:
                failure = self._failure(ended)
                if isinstance(failure, LoginRefused):  # The user's own proxy has outranked ours.
                    self._refusal, self._shares_masters = failure, False
                    break
        if not self._refusal:
            try:
                return self._log_in(closing, may_share=self._shares_masters and not (is_login_first and masters))
            except LoginRefused as refusal:
                self._refusal = refusal
        if is_login_first and masters:
            raise NoConnection(f"{self._plugins.host} is unreachable: its open ssh master does not answer.")
        raise LoginRefused(str(self._refusal))

    def _through_master(self, path: str, closing: threading.Event) -> tuple[Process, bytes]:
        # ssh would log in by itself if the master had just gone. With this proxy, it fails.
        first, last = ["-o", "ControlMaster=no"], ["-S", path, "-o", "ProxyCommand=false"]
        return self._start([*first, *self._options, *last], closing, _LONGEST_MASTER_SILENCE)

    def _log_in(self, closing: threading.Event, may_share: bool) -> tuple[Process, bytes]:
        options, host = list(self._options), self._plugins.host
        password = self._arguments[1]
        if password or can_ask():
            options = _without(options, _AGAINST_QUESTIONS)
        if password:
            options += ["-o", "NumberOfPasswordPrompts=1"]
        else:
            options = _without(options, ("NumberOfPasswordPrompts=1",))
        if self._configured.get("serveraliveinterval") == "0":  # Or a master that has frozen would stay for ever.
            options += ["-o", "ServerAliveInterval=10"]
        if not may_share:
            options += ["-S", "none"]
        self._askpass = Askpass(password, self._plugins.connection.get_option("sshpass_prompt"))
        try:
            with self._askpass:
                return self._start(options, closing, LONGEST_START)
        except Silent:
            raise NoConnection(f"{host} is unreachable: it has been silent for {LONGEST_START}s.") from None
        except Ended as ended:
            raise self._failure(ended) from None

    def _start(self, options: list[str], closing: threading.Event, timeout: float) -> tuple[Process, bytes]:
        """Raises Ended only if ssh itself has failed."""
        plugins = self._plugins
        terminal = ["-tt", "-e", "none"] if self._needs_terminal else ["-T"]
        argv = [self._program, *options, *terminal, plugins.connection.host]
        Display().vvv(f"SSH: EXEC {shlex.join(argv)} (jobyard's runtime)", host=plugins.host)
        try:
            process = Process(
                [*argv, plugins.command(self._bootstrap.command())], os.environ | self._askpass.environment
            )
        except OSError as error:
            raise Unreachable(f"{self._program} cannot be started for {plugins.host}: {error.strerror}.") from None
        try:
            return process, Handshake(process, plugins, self._bootstrap, closing).run(timeout, self._askpass)
        except BaseException as error:
            process.close()
            if isinstance(error, Ended) and error.status != _SSH_FAILED:
                raise Unreachable(f"On {plugins.host}, {cause_of(error)}") from None
            raise

    def _failure(self, ended: Ended) -> NoConnection:
        said, start = ended.errors.decode(errors="replace"), f"{self._plugins.host} is unreachable"
        if "Host key verification failed" in said:
            return LoginRefused(f"{start}: {_UNKNOWN_HOST_KEY}")
        if self._askpass.unanswered:
            mend = "Run jobyard on a terminal, or log in first with an ssh master (ControlMaster)."
            return LoginRefused(f'{start}: it asks "{self._askpass.unanswered}", and got no answer. {mend}')
        kind = LoginRefused if any(sign in said for sign in _SIGNS_OF_REFUSAL) else NoConnection
        reasons = [line for line in ended.errors.splitlines() if not line.startswith(b"Disconnected from ")]
        return kind(f"{start}: {last_words(*reversed(reasons)) or 'ssh has failed without a word'}")

    @property
    def _needs_terminal(self) -> bool:
        """As Ansible decides it. sudo's requiretty and some su want one."""
        plugins = self._plugins
        return plugins.changes_user and plugins.connection.get_option("use_tty") and not plugins.is_pipelining_enabled

    @property
    def _arguments(self) -> tuple[list[str], str | None]:
        try:
            return self._plugins.ssh_arguments
        except AnsibleError as error:
            raise Unreachable(f"On {self._plugins.host}: {error.message}") from None

    @property
    def _program(self) -> str:
        return self._arguments[0][0]

    @property
    def _options(self) -> list[str]:
        return self._arguments[0][1:]

    @cached_property
    def _ansibles_master(self) -> str | None:
        """The option with which Ansible outranks the user's own ControlPath."""
        if not self._plugins.connection.control_path:
            return None
        return [option for option in self._options if option.startswith("ControlPath=")][-1]

    @cached_property
    def _configured(self) -> dict[str, str]:
        """What ssh would do for this host if Ansible named no master."""
        options = _without(self._options, (self._ansibles_master,))
        try:
            shown = subprocess.run(
                [self._program, "-G", *options, self._plugins.connection.host],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_LONGEST_MASTER_SILENCE,
            ).stdout
        except (OSError, subprocess.TimeoutExpired):
            return {}
        return {name: value for name, _, value in (line.partition(" ") for line in os.fsdecode(shown).splitlines())}

    def _open_masters(self) -> list[str]:
        """The user's own, and Ansible's."""
        if not self._shares_masters:
            return []
        paths = [self._configured.get("controlpath", "")]
        if self._ansibles_master:
            paths.append(self._ansibles_master.partition("=")[2].strip('"'))
        return [path.replace("%", "%%") for path in paths if path and _is_listened_on(path)]


def _is_listened_on(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return os.path.exists(path) and probe.connect_ex(path) in (0, errno.EAGAIN)


def _without(options: list[str], unwanted: tuple[str | None, ...]) -> list[str]:
    """Leave out the first `-o` of each of these."""
    options = list(options)
    for option in unwanted:
        if option in options:
            position = options.index(option)
            del options[position - 1 : position + 1]
    return options
