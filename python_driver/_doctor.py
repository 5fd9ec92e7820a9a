"""Running the doctor's playbook, and showing what it has found."""

import contextlib
import itertools
from collections import Counter
from typing import Any

from rich.table import Table
from rich.text import Text

from . import _ansible
from ._client import Client, ansible_error, as_duration
from ._errors import InvalidJob
from ._terminal import Terminal, console

Finding = dict[str, Any]
_TIME_TO_START = "2m"
_STYLES = {"ok": "green", "skipped": "dim", "warning": "yellow", "failed": "red"}


def examine(client: Client, job: bool, timeout: float | str | None) -> tuple[list[Finding], int]:
    """Return the findings, host by host, and how many hosts of the inventory were left out."""
    variables = {"job_target": client.target}
    if job:
        variables["job_timeout"] = as_duration(_TIME_TO_START if timeout is None else timeout)
    elif timeout is not None:
        raise InvalidJob("A timeout is for the doctor's job. Add --job, or job=True in Python.")
    findings, unchecked = [], 0
    with contextlib.closing(_ansible.play("_doctor", variables, client.settings)) as events:
        for event in events:
            if event["event"] == "findings":
                findings += [{"host": event["host"], **finding} for finding in event["findings"]]
                unchecked = event["unchecked"]
            elif event["event"] == "error":
                raise InvalidJob(event["message"])
    if event["code"] or not findings:
        raise ansible_error(event["output"], client.settings)
    return sorted(findings, key=lambda finding: finding["host"]), unchecked


def show(findings: list[Finding], terminal: Terminal) -> None:
    for host, own in itertools.groupby(findings, lambda finding: finding["host"]):
        table = Table("", "", "", box=None, show_header=False)
        table.columns[0].min_width, table.columns[1].min_width, table.columns[2].overflow = 7, 11, "fold"
        for finding in own:
            table.add_row(Text(finding["status"], _STYLES[finding["status"]]), finding["check"], finding["message"])
            if finding["mend"]:
                table.add_row("", "", Text(finding["mend"], "bold"))
        console().print(Text(host, "bold"), table)
    counts = Counter(finding["status"] for finding in findings)
    terminal.notice(", ".join(f"{counts[status]} {status}" for status in _STYLES if counts[status]) + ".")
