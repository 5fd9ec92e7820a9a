"""Asking the user's login shell what it would hand to a program. No job runs inside that shell."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import resource
import select
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from .._job.errors import InvalidJob
from . import processes

_END = b"\0\0end of the report\0"
_FUNCTION = re.compile(r"BASH_FUNC_(.*)(?:%%|\(\))")
# Every shell can read these two lines, and only bash has shopt.
_COMMAND = """\
shopt -q sourcepath && eval 'eval "$__JOBYARD_EXPORT"'
exec {bash} --norc -c 'eval "$__JOBYARD_REPORT"'
"""
_CSH_PROFILE = "if (-r /etc/csh.login) source /etc/csh.login\nif (-r ~/.login) source ~/.login\n"
# A function that hides a command would change what a script does, but the listed tools work only by hiding theirs.
# No program could start with a variable of 128 kB.
_EXPORT_FUNCTIONS = """\
set +eu -f
IFS=$'\\n'
for __jobyard_name in $(builtin compgen -A function); do
    case $__jobyard_name in
        command_not_found_handle) continue ;;
        module | ml | conda | mamba | micromamba | spack) ;;
        *) builtin type -ft -- "$__jobyard_name" && continue ;;
    esac
    __jobyard_body=$(builtin declare -f -- "$__jobyard_name")
    ((${#__jobyard_body} > 100000)) || builtin export -f -- "$__jobyard_name"
    builtin unset __jobyard_body
done
set +f
"""
# Jobs run under bash, which cannot take `module` from another shell. Modules and Lmod both have this file.
_REPORT = """\
if ! builtin declare -F module >/dev/null && [[ -r ${{MODULESHOME-}}/init/bash ]]; then
    builtin source "$MODULESHOME/init/bash"
    builtin export -f module
fi
{{
    builtin umask && builtin printf '\\0' &&
    builtin command -p cat /proc/self/limits && builtin printf '\\0' &&
    builtin declare -F && builtin printf '\\0' &&
    builtin command -p env -0 && builtin printf '\\0end of the report\\0'
}} >>{pipe}
"""


class Login(NamedTuple):
    variables: dict[str, str]  # With the functions, in the form in which bash exports them.
    umask: int
    limits: dict[int, tuple[int, int]]

    def is_imposed(self) -> bool:
        """Whether a child of this process has the umask and the limits anyway."""
        umask = os.umask(self.umask)
        os.umask(umask)
        with contextlib.suppress(ValueError):  # The kernel knows a limit that Python does not.
            return umask == self.umask and all(resource.getrlimit(each) == self.limits[each] for each in self.limits)
        return False

    def impose(self) -> None:
        """For a child, between fork and exec."""
        os.umask(self.umask)
        for number, limit in self.limits.items():
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(number, limit)


def shell_of_user() -> str:
    """An account that is only reached by `become` may have no shell, and still a profile."""
    try:
        shell = pwd.getpwuid(os.getuid()).pw_shell
    except KeyError:
        shell = os.environ.get("SHELL", "")
    is_usable = os.access(shell, os.X_OK) and os.path.basename(shell) not in ("nologin", "false", "true")
    return shell if is_usable else _bash()


def account_variables() -> dict[str, str]:
    with contextlib.suppress(KeyError):
        account = pwd.getpwuid(os.getuid())
        return {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name, "SHELL": shell_of_user()}
    return {}


def _bash() -> str:
    return shutil.which("bash") or "/bin/bash"


def ask(shell: str, variables: dict[str, str], timeout: float) -> Login:
    """Start a login shell with these variables. Raises InvalidJob unless its whole report arrives in time."""
    command, deadline = _COMMAND.format(bash=shlex.quote(_bash())), time.monotonic() + timeout
    ways = [["-l", "-c", command]]
    if shell.endswith("csh"):  # It is a login shell only if it reads stdin, which its profile may have used up.
        ways = [["-l"], ["-c", _CSH_PROFILE + command]]
    for arguments in ways:
        try:
            report, exit_code = _run([shell, *arguments], variables, command, deadline)
        except OSError as error:
            raise _refusal(shell, f"cannot be started ({error.strerror})") from None
        if _END in report:
            return _parsed(report.partition(_END)[0])
        if exit_code is None:
            raise _refusal(shell, f"did not get through its profile in {timeout:g}s (jobyard_timeouts.login)")
    raise _refusal(shell, f"ended with {exit_code} inside its profile, as after `exit` or `exec`")


def _run(argv: list[str], variables: dict[str, str], command: str, deadline: float) -> tuple[bytes, int | None]:
    """Return what the shell has reported, and its exit code if it has ended."""
    home = variables.get("HOME", "/")
    with _pipe() as (reader, writer), _pipe() as (stdin, keyboard):
        # A shell that the profile starts finds the command here. A question of the profile gets an empty line.
        keyboard.write(b"\n" * 100 + os.fsencode(command))
        keyboard.close()
        # By its name, since csh closes what it inherits, and a profile may redirect any number.
        script = _REPORT.format(pipe=f"/proc/{os.readlink('/proc/self')}/fd/{writer.fileno()}")
        with subprocess.Popen(
            argv,
            cwd=home if os.access(home, os.X_OK) else "/",
            env={**variables, "__JOBYARD_EXPORT": _EXPORT_FUNCTIONS, "__JOBYARD_REPORT": script},
            stdin=stdin,
            stdout=subprocess.DEVNULL,  # What a profile prints may hold its secrets, as under `set -x`.
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as shell:
            report = b""
            try:
                report = _read_report(shell, reader, deadline)
                return report, shell.poll()
            finally:
                if _END not in report:  # Otherwise what the profile has started stays, as after any login.
                    _end_session(shell.pid)
                shell.kill()


@contextlib.contextmanager
def _pipe() -> Iterator[tuple[BinaryIO, BinaryIO]]:
    read_end, write_end = os.pipe()
    with open(read_end, "rb", buffering=0) as reader, open(write_end, "wb", buffering=0) as writer:
        yield reader, writer


def _read_report(shell: subprocess.Popen[bytes], reader: BinaryIO, deadline: float) -> bytes:
    report, pipe = b"", select.poll()
    pipe.register(reader, select.POLLIN)
    while _END not in report and time.monotonic() < deadline:
        has_ended = shell.poll() is not None
        if pipe.poll(20):
            report += reader.read(1 << 20)
        elif has_ended:
            break
    return report


def _end_session(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    processes.send(processes.in_session(leader), signal.SIGKILL)


def _parsed(report: bytes) -> Login:
    umask, limits, declared, *entries = os.fsdecode(report).split("\0")
    functions = {line.split(" ", 2)[-1] for line in declared.splitlines()}
    variables = {}
    for name, _, value in (entry.partition("=") for entry in entries):
        function = _FUNCTION.fullmatch(name)
        if not function or function[1] in functions:  # Every bash would complain of one that it cannot import.
            variables[name] = value
    return Login(variables, int(umask, 8), _limits_in(limits))


def _limits_in(table: str) -> dict[int, tuple[int, int]]:
    """The kernel lists them by their numbers."""
    rows = re.findall(r"^Max \D+? +(\d+|unlimited) +(\d+|unlimited)", table, re.MULTILINE)
    return {number: (_limit(soft), _limit(hard)) for number, (soft, hard) in enumerate(rows)}


def _limit(word: str) -> int:
    return resource.RLIM_INFINITY if word == "unlimited" else int(word)


def _refusal(shell: str, problem: str) -> InvalidJob:
    return InvalidJob(
        f"the login shell, {shell}, {problem}. To see what it prints, run `echo | {shell} -l` there. "
        "Have the profile skip that step in a shell that is not interactive, "
        "or set jobyard_login_shell: false in the inventory to do without the profile."
    )
