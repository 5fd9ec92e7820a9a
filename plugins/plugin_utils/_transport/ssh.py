"""Starting the runtime over ssh: which master to use, what to answer, and when never to try again."""

from __future__ import annotations

import errno
import os
import re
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
from .jump_hosts import JumpHost, jump_host
from .plugins import HostPlugins
from .process import Process, last_words

_SSH_FAILED = 255
# A master that works opens a session at once, but a login script may then be slow without printing anything.
_LONGEST_MASTER_SILENCE = 15
# ssh gives up after three of these, also while a login waits for a tap on the user's phone.
_ALIVE_INTERVAL = 20
# ssh's limit for reaching a host includes the time that the user takes to answer the jump host.
_TIME_AT_A_JUMP_HOST = 60
_WAYS_TO_ANSWER = "Run jobyard on a terminal, open an ssh master (ControlMaster) first, or set ansible_password."
_SIGNS_OF_REFUSAL = ("Permission denied (", "Permission denied, ", "Too many authentication failures")
_STAGES = re.compile(r"(Authentications that can continue)|Authenticated to |Authentication succeeded")
_UNKNOWN_HOST_KEY = "its host key is unknown or has changed. Connect with ssh once, check the key and accept it."
# Ansible sets these where it has no password to give.
_AGAINST_QUESTIONS = (
    "KbdInteractiveAuthentication=no",
    "PreferredAuthentications=gssapi-with-mic,gssapi-keyex,hostbased,publickey",
    "PasswordAuthentication=no",
)


class _NoMaster(Exception):
    pass


class SshConnector:
    def __init__(self, plugins: HostPlugins, bootstrap: Bootstrap, shares_masters: bool) -> None:
        self._plugins = plugins
        self._bootstrap = bootstrap
        self._shares_masters = shares_masters
        self._refusal: str | None = None
        self._askpass = Askpass()

    @property
    def seconds_asking(self) -> float:
        return self._askpass.seconds_asking

    def connect(self, closing: threading.Event, suspects_master: bool) -> tuple[Process, bytes]:
        """A master that is open costs no login, so it is tried even after a refusal."""
        self._askpass = Askpass()
        masters = self._open_masters()
        is_master_frozen = suspects_master and bool(masters)
        if not is_master_frozen or self._refusal:
            try:
                return self._through_a_master(masters, closing)
            except _NoMaster:
                is_master_frozen = False
            except Silent:
                is_master_frozen = True
        if self._refusal and is_master_frozen:
            raise NoConnection(f"{self._plugins.host} is unreachable: its open ssh master does not answer.")
        if self._refusal:
            raise LoginRefused(self._refusal)
        try:
            return self._log_in_with_retries(closing, may_share=self._shares_masters and not is_master_frozen)
        except LoginRefused as refusal:
            self._refusal = str(refusal)
            if not is_master_frozen:
                raise
        return self.connect(closing, suspects_master=False)  # The master is the only way, so it is worth a long wait.

    def _through_a_master(self, paths: list[str], closing: threading.Event) -> tuple[Process, bytes]:
        for path in paths:
            # ssh would log in by itself if the master had just gone. With this proxy, it fails.
            options = ["-o", "ControlMaster=no", *self._options, "-S", path, "-o", "ProxyCommand=false"]
            try:
                return self._start(options, closing, LONGEST_START if self._refusal else _LONGEST_MASTER_SILENCE)
            except Ended as ended:
                failure = self._failure(ended)
                if isinstance(failure, LoginRefused):  # The user's own proxy has outranked ours.
                    self._refusal, self._shares_masters = str(failure), False
                    break
        raise _NoMaster

    def _log_in_with_retries(self, closing: threading.Event, may_share: bool) -> tuple[Process, bytes]:
        """Ansible's setting counts for a host that does not answer, and never for one that refuses."""
        for attempt in range(int(self._plugins.connection.get_option("reconnection_retries"))):
            try:
                return self._log_in_in_turn(closing, may_share)
            except NoConnection as error:
                if isinstance(error, LoginRefused) or closing.wait(min(2**attempt - 1, 30)):
                    raise
        return self._log_in_in_turn(closing, may_share)

    def _log_in_in_turn(self, closing: threading.Event, may_share: bool) -> tuple[Process, bytes]:
        host = self._plugins.host
        jump = jump_host(self._proxy) if self._proxy else JumpHost()
        with jump.logging_in():
            if jump.refusal:
                raise LoginRefused(f"{host} is unreachable: {jump.refusal}")
            try:
                return self._log_in(closing, may_share)
            except Silent:
                raise NoConnection(f"{host} is unreachable: it has been silent for {LONGEST_START}s.") from None
            except Ended as ended:
                failure = self._failure(ended)
                if isinstance(failure, LoginRefused) and self._has_ended_at_the_proxy(ended):
                    jump.refusal = str(failure).partition(" is unreachable: ")[2]
                raise failure from None

    def _log_in(self, closing: threading.Event, may_share: bool) -> tuple[Process, bytes]:
        options, password = list(self._options), self._arguments[1]
        if password or can_ask():
            options = _without(options, _AGAINST_QUESTIONS)
        if password:
            options += ["-o", "NumberOfPasswordPrompts=1"]
        else:
            options = _without(options, ("NumberOfPasswordPrompts=1",))
        if self._configured.get("serveraliveinterval") == "0":  # Or a master that has frozen would stay for ever.
            options += ["-o", f"ServerAliveInterval={_ALIVE_INTERVAL}"]
        options += ["-v"]  # Only this tells of every refusal: a proxy's, a wordless one, or under LogLevel QUIET.
        if self._proxy and can_ask():
            seconds = max(_TIME_AT_A_JUMP_HOST, self._plugins.connection.get_option("timeout"))
            options = ["-o", f"ConnectTimeout={seconds}", *options]
        if not may_share:
            options += ["-S", "none"]
        self._askpass = Askpass(password, self._plugins.connection.get_option("sshpass_prompt"))
        with self._askpass:
            return self._start(options, closing, LONGEST_START)

    def _start(self, options: list[str], closing: threading.Event, timeout: float) -> tuple[Process, bytes]:
        """Raises Ended only if ssh itself has failed."""
        plugins = self._plugins
        if closing.is_set():
            raise NoConnection(f"The connection to {plugins.host} was closed.")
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
            if self._needs_terminal:
                process.tie_to_this_process()
            return process, Handshake(process, plugins, self._bootstrap, closing).run(timeout, self._askpass)
        except BaseException as error:
            process.close()
            if isinstance(error, Ended) and error.status != _SSH_FAILED and not self._askpass.has_ended_login:
                raise Unreachable(f"On {plugins.host}, {cause_of(error)}") from None
            raise

    def _failure(self, ended: Ended) -> NoConnection:
        said, start = ended.errors.decode(errors="replace"), f"{self._plugins.host} is unreachable"
        if "Host key verification failed" in said:
            return LoginRefused(f"{start}: {_UNKNOWN_HOST_KEY}")
        if self._askpass.unanswered:
            mend = "" if can_ask() else _WAYS_TO_ANSWER
            return LoginRefused(f'{start}: ssh asked "{self._askpass.unanswered}", and got no answer. {mend}'.strip())
        if self._askpass.is_password_refused:
            return LoginRefused(f"{start}: ansible_password was refused.")
        refusals = [line.strip() for line in said.splitlines() if any(sign in line for sign in _SIGNS_OF_REFUSAL)]
        if refusals:
            would_ask = re.search(r"\(.*(password|keyboard-interactive)", refusals[-1])
            mend = _WAYS_TO_ANSWER if would_ask and not can_ask() and not self._arguments[1] else ""
            return LoginRefused(f"{start}: {refusals[-1]} {mend}".strip())
        stages = _STAGES.findall(said)
        if stages and stages[-1]:  # As when PAM turns an account away.
            return LoginRefused(f"{start}: it has broken off the login. {last_words(ended.errors)}".strip())
        return NoConnection(f"{start}: {last_words(ended.errors) or 'ssh has failed without a word'}")

    def _has_ended_at_the_proxy(self, ended: Ended) -> bool:
        said, host = ended.errors.decode(errors="replace"), self._configured.get("hostname")
        has_reached_the_host = f"Authenticating to {host}:{self._configured.get('port')} as " in said
        return "Connection closed by UNKNOWN" in said and not has_reached_the_host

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

    @property
    def _proxy(self) -> str | None:
        return self._configured.get("proxyjump") or self._configured.get("proxycommand")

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
