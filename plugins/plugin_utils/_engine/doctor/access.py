"""The checks that come before a host can be asked anything: its inventory, its connection and its Python."""

from __future__ import annotations

from ....module_utils._doctor.findings import failed, ok, warning
from ....module_utils._job.errors import InvalidJob, JobError, LoginRefused, NoConnection, NoPython
from ....module_utils._job.messages import WHOAMI, Finding, Request
from ..host import Host
from ..site import unread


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
    if isinstance(error, LoginRefused):
        cause, _, mend = said.rpartition(". ")
        if cause and "Permission denied" not in said:  # The transport has named the mend.
            return failed("connection", cause, mend)
        mend = "Check ansible_user, and that `ssh HOST true` logs in, as after ssh-copy-id."
    elif isinstance(error, NoConnection):
        mend = "Check ansible_host and ansible_port, and that `ssh HOST true` works."
    else:
        mend = "Check ansible_become and ansible_python_interpreter, and that the account's shell runs `ssh HOST id`."
    return failed("connection", said.rstrip("."), mend)
