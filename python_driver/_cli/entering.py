"""The commands that lead into a job."""

import dataclasses
import re
import sys
from typing import TYPE_CHECKING

import click

from .._errors import InvalidJob, Unreachable
from .group import command, name_argument, run_option
from .invocation import INTERRUPTED, Invocation

if TYPE_CHECKING:
    from .._access.end import UsersEnd

_node = click.option("--node", type=click.IntRange(0), metavar="N", help="This node instead of the first, which is 0.")
_point = click.option("--point", metavar="K=V,…", help="Of a sweep, the point with these values.")


@command("shell")
@name_argument
@click.argument("words", nargs=-1, metavar="[-- COMMAND…]")
@_node
@run_option
@_point
def _shell(invocation: Invocation, words: tuple[str, ...], **which: int | str | None) -> int:
    """Open a shell, or run a command, in a job's folder and environment."""
    from .._access.shell import ShellEnd

    if words and sys.argv[-len(words) - 1] != "--":  # Some of its options may have been taken for ours.
        raise InvalidJob(f"Put -- before the command, as in: jobyard shell {invocation.name} -- {words[0]}")
    return _serve(invocation, ShellEnd(invocation.terminal, words), "shell", which)


@command("forward")
@name_argument
@click.argument("ports", metavar="[LOCAL:]PORT")
@_node
@run_option
@_point
def _forward(invocation: Invocation, ports: str, **which: int | str | None) -> int:
    """Bring a port of a running job to this machine's loopback."""
    from .._access.port import PortEnd

    match = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", ports)
    if not match or not 0 < int(match[2]) < 65536 or int(match[1] or 0) >= 65536:
        raise InvalidJob(f'"{ports}" is not a port. Write 6006, or 8000:6006 for the job\'s 6006 at 8000 here.')
    try:
        return _serve(
            invocation, PortEnd(invocation.terminal, int(match[1] or match[2]), int(match[2])), "forward", which
        )
    except KeyboardInterrupt:  # That is how it is ended.
        return INTERRUPTED


def _serve(invocation: Invocation, end: "UsersEnd", name: str, which: dict[str, int | str | None]) -> int:
    if invocation.terminal.as_json:
        raise InvalidJob(f"{name} has nothing to say in JSON. Leave out --json.")
    client = dataclasses.replace(invocation.client, observer=end)
    try:
        client.access(invocation.subject, command=name, **which)
    except Unreachable:
        if end.exit_code is None:  # Otherwise only the clearing up has gone unconfirmed.
            raise
    if end.exit_code is None:
        raise Unreachable("The connection to the job has broken off.")
    return end.exit_code
