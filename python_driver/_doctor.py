"""Showing what the doctor has found."""

import itertools
from collections import Counter

from rich.table import Table
from rich.text import Text

from ._client import Finding
from ._terminal import Terminal, console

_STYLES = {"ok": "green", "skipped": "dim", "warning": "yellow", "failed": "red"}


def show(findings: list[Finding], terminal: Terminal) -> None:
    for host, own in itertools.groupby(findings, lambda finding: finding["host"]):
        table = Table("", "", "", box=None, show_header=False)
        table.columns[0].min_width, table.columns[1].min_width, table.columns[2].overflow = 7, 11, "fold"
        for finding in own:
            table.add_row(Text(finding["status"], _STYLES[finding["status"]]), finding["check"], finding["message"])
            if finding["mend"]:
                table.add_row("", "", Text(finding["mend"], "bold"))
        console().print(Text(host, "bold"), table)
    counts = Counter[str](finding["status"] for finding in findings)
    terminal.notice(", ".join(f"{counts[status]} {status}" for status in _STYLES if counts[status]) + ".")
