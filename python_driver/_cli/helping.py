"""The commands that help to set jobyard up."""

import click

from .._client import Finding
from .._errors import Unreachable
from .group import command
from .invocation import EXIT_BY_ERROR, Invocation

_CHECK_FAILED = 1


@command("doctor")
@click.option("--job", is_flag=True, help="Also run a job of at most one minute on each target.")
@click.option("--timeout", metavar="T", help="Cancel that job if it has not started after this long.  [default: 2m]")
def _examine(invocation: Invocation, job: bool, timeout: str | None) -> int:
    """Check the targets, and say how to mend what is wrong."""
    from .. import _doctor

    terminal = invocation.terminal
    terminal.status("Checking, and running a job" if job else "Checking")
    answer = invocation.client.doctor(job, timeout)
    findings, unchecked = answer.findings, answer.unchecked_hosts
    terminal.stop_status()
    if terminal.as_json:
        terminal.json(findings)
    else:
        _doctor.show(findings, terminal)
    is_untargeted, checked = not invocation.client.target, {finding["host"] for finding in findings}
    if unchecked and is_untargeted:
        hosts = "1 host" if unchecked == 1 else f"{unchecked} hosts"
        terminal.notice(f"Left out {hosts} of the inventory. To check those without jobyard_backend, use -t.", "dim")
    elif invocation.client.channel.settings.inventory and is_untargeted and checked == {"localhost"}:
        terminal.warning("The inventory has no host but localhost. `ansible-inventory --graph` shows how it is read.")
    remote = {each["host"] for each in findings if each["check"] == "logout"} - {"localhost"}
    if len(remote) > 1 and is_untargeted:
        terminal.notice("To check that the hosts of a group reach each other, name it with -t.", "dim")
    return exit_code_of_findings(findings)


def exit_code_of_findings(findings: list[Finding]) -> int:
    failed = {finding["check"] for finding in findings if finding["status"] == "failed"}
    return EXIT_BY_ERROR[Unreachable] if "connection" in failed else _CHECK_FAILED if failed else 0


@command("schema", needs_ansible=False)
def _schema(invocation: Invocation) -> int:
    """Print the job file's JSON Schema, for an editor."""
    from .._schema import schema  # No other command needs the fields in this process.

    invocation.terminal.stop_status()
    invocation.terminal.json(schema())
    return 0
