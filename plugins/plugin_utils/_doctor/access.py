"""The checks that cannot count on Python: the inventory, the connection, and why a module did not run."""

from __future__ import annotations

import re
import shlex
from typing import Any

from ansible import constants, release

from ...module_utils._doctor.findings import Finding, failed, ok, warning
from ...module_utils._job.errors import InvalidJob, JobError
from .._engine.site import unread
from .._remote import NoConnection, Remote

_OLDEST_PYTHON = (3, 8) if release.__version__.startswith("2.19.") else (3, 9)
_MENDS = {
    "host key": "Connect with ssh once, check the key and accept it.",
    "Permission denied": "Check ansible_user, and that ssh logs in without a password, as after ssh-copy-id.",
    "": "Check ansible_host and ansible_port, and that `ssh HOST true` works.",
}
_LIST_PYTHONS = """
for each in {}; do
    path=$(command -v "$each") && echo "jobyard-python $("$path" -V 2>&1 | head -n 1) at $path"
done; true
"""


def inventory(remote: Remote) -> Finding:
    try:
        backend = remote.site["backend"]
    except InvalidJob as error:
        return failed("inventory", str(error).partition(": ")[2].rstrip("."), "Correct the inventory.")
    for name, advice in unread(remote.task_vars).items():
        return warning("inventory", f"jobyard does not read {name}", advice)
    return ok("inventory", f"the back end is {backend}")


def connection(remote: Remote) -> Finding:
    try:
        user = re.findall(r"^jobyard-user (\S*)", remote.shell('echo; echo "jobyard-user $(id -un)"'), re.MULTILINE)
    except NoConnection as error:
        cause = str(error).partition(" is unreachable: ")[2]
        mend = next(mend for sign, mend in _MENDS.items() if sign in cause)
        return failed("connection", cause.removesuffix(mend).rstrip(". "), mend)
    except JobError as error:
        return failed("connection", str(error).rstrip("."), "Check ansible_become, and the account's login shell.")
    if not user:
        return failed("connection", "the login runs no commands", "Use an account whose shell runs `ssh HOST id`.")
    return ok("connection", f"commands run as {user[0]}")


def why_no_module(remote: Remote, error: JobError) -> Finding:
    chosen = str(_setting(remote, "INTERPRETER_PYTHON", "ansible_python_interpreter"))
    usual = [*_setting(remote, "INTERPRETER_PYTHON_FALLBACK", "ansible_interpreter_python_fallback"), "python"]
    try:
        others = _pythons(remote, usual)
        used = others if chosen.startswith("auto") else _pythons(remote, chosen.split()[-1:])
    except JobError as lost:
        return failed("connection", str(lost).rstrip("."), _MENDS[""])
    oldest = ".".join(map(str, _OLDEST_PYTHON))
    fit = [path for path, version in others if version >= _OLDEST_PYTHON]
    mend = (
        f"Set ansible_python_interpreter to {fit[0]}."
        if fit
        else f"Install Python {oldest} or later, in your home if need be, and set ansible_python_interpreter to it."
    )
    if not used:
        return failed("python", "no Python is on PATH" if chosen.startswith("auto") else f"{chosen} is missing", mend)
    path, version = used[0]
    if version < _OLDEST_PYTHON:
        what = f"Python {'.'.join(map(str, version))}" if version else "no Python"
        return failed("python", f"{path} is {what}, and Ansible {release.__version__} needs {oldest} or later", mend)
    mend = "See that `ansible HOST -m ping` works. It needs a writable /tmp or ansible_remote_tmp."
    return failed("python", f"{path} cannot run Ansible's modules. {error}".rstrip("."), mend)


def _setting(remote: Remote, name: str, variable: str) -> Any:
    return remote.variable(variable) or constants.config.get_config_value(name)


def _pythons(remote: Remote, names: list[str]) -> list[tuple[str, tuple[int, ...]]]:
    """The path and version of those that exist."""
    shown = remote.shell(_LIST_PYTHONS.format(shlex.join(names)))
    found = re.findall(r"jobyard-python (?:Python ([0-9]+(?:\.[0-9]+)*))?.*? at (/.*?)\r?$", shown, re.MULTILINE)
    return [(path, tuple(int(part) for part in version.split(".") if part)) for version, path in found]
