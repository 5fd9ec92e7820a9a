"""What systemd-logind means to do with this login's processes, and how a job gets out of its way."""

from __future__ import annotations

import contextlib
import os
import shlex
import subprocess
import time

_ROOT = "/org/freedesktop/login1"
_MANAGER = ("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager")
_MOVE_SECONDS = 10


def outlive_login() -> str | None:
    """See to it that what this process starts survives the logout. Failing that, return the user whom logind dooms.

    The user's own service manager can take a process out of the session, but stays only if the user lingers.
    """
    user = _doomed_user()
    if not user or not _lingers() or not _ask_for_scope():
        return user
    deadline = time.monotonic() + _MOVE_SECONDS
    while _doomed_user():
        if time.monotonic() > deadline:
            return user
        time.sleep(0.05)
    return None


def refusal(host: str) -> str | None:
    """Outlive the login, or say why a job cannot be left behind on this host."""
    user = outlive_login()
    return user and f"On {host}, systemd-logind would end the job when {user} logs out. {mend_for(user)}"


def mend_for(user: str) -> str:
    exempt = f"an administrator add {user} to KillExcludeUsers in logind.conf"
    if _lingers():
        return f"`busctl --user` cannot start a scope there. Install the user's D-Bus session, or have {exempt}."
    return f"Run `loginctl enable-linger` there, or have {exempt}."


def _lingers() -> bool:
    try:
        return _properties(f"{_ROOT}/user/_{os.getuid()}", "User", "Linger") == [["true"]]
    except (OSError, subprocess.SubprocessError, ValueError):
        return False


def _ask_for_scope() -> bool:
    # As `systemd-run --user --scope` does, but for a process that runs already.
    call = ["--user", "call", *_MANAGER, "StartTransientUnit", "ssa(sv)a(sa(sv))"]
    call += [f"jobyard-{os.urandom(8).hex()}.scope", "fail"]
    pids = ["PIDs", "au", "1", str(os.getpid())]
    # A newer systemd would stop the supervisor when a rank runs out of memory, and an older one refuses the setting.
    for properties in (["2", *pids, "OOMPolicy", "s", "continue"], ["1", *pids]):
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            _busctl(*call, *properties, "0")
            return True
    return False


def _doomed_user() -> str | None:
    """The owner of this session, if logind ends its processes at logout."""
    try:
        ((user,),) = _properties(f"{_ROOT}/session/self", "Session", "Name")
        (kills,), (_, *only), (_, *excluded) = _properties(
            _ROOT, "Manager", "KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers"
        )
    except (OSError, subprocess.SubprocessError, ValueError):  # There is no logind, or this is no session of its.
        return None
    if user in (excluded or ["root"]):
        return None
    return user if (user in only if only else kills == "true") else None


def _properties(path: str, interface: str, *names: str) -> list[list[str]]:
    shown = _busctl("get-property", "org.freedesktop.login1", path, f"org.freedesktop.login1.{interface}", *names)
    # A line is a type and a value, as in `b true` and `as 2 "ann" "bo"`.
    return [shlex.split(line)[1:] for line in shown.splitlines()]


def _busctl(*arguments: str) -> str:
    argv = ["busctl", *arguments]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=10, check=True).stdout
