"""The checks that come before a host can be asked anything: its inventory, its connection and its Python."""

from __future__ import annotations

from ....module_utils._doctor.findings import failed, ok, warning
from ....module_utils._job.errors import InvalidJob, JobError, LoginRefused, NoConnection, NoPython
from ....module_utils._job.messages import WHOAMI, Finding, Request
from ..host import Host
from ..site import unread

# The transport's errors may end in a mend, or in ssh's own words.
_STARTS_OF_ADVICE = ("Check ", "Connect ", "Run ", "Set ")


def inventory(host: Host) -> Finding:
    try:
        backend = host.site["backend"]
    except InvalidJob as error:
        return failed("inventory", str(error).partition(": ")[2].rstrip("."), "Correct the inventory.")
    for name, advice in unread(host.variables.names).items():
        return warning("inventory", f"jobyard does not read {name}", advice)
    return ok("inventory", f"the back end is {backend}")


def connection(host: Host) -> list[Finding]:
    """A missing Python shows here, since no connection is complete without one."""
    try:
        user = host.ask(WHOAMI, Request())["user"]
    except NoPython as error:
        return [ok("connection", "commands run"), failed("python", error.problem, error.mend)]
    except JobError as error:
        return [_why_no_connection(host.name, error)]
    return [ok("connection", f"commands run as {user}")]


def _why_no_connection(host: str, error: JobError) -> Finding:
    said = str(error).removeprefix(f"{host} is unreachable: ").removeprefix(f"On {host}, ")
    cause, _, last_sentence = said.rpartition(". ")
    if cause and last_sentence.startswith(_STARTS_OF_ADVICE):
        return failed("connection", cause, last_sentence)
    if isinstance(error, LoginRefused):
        mend = "Check ansible_user and the key or password, and that `ssh HOST true` logs in."
    elif isinstance(error, NoConnection):
        mend = "Check ansible_host and ansible_port, and that `ssh HOST true` works."
    else:
        mend = "Check ansible_become and ansible_python_interpreter, and that the account's shell runs `ssh HOST id`."
    return failed("connection", said.rstrip("."), mend)
