"""Showing what a host has."""

from rich.table import Table
from rich.text import Text

from .._client import Detected
from .._terminal import console
from .entry import backend_of, why_not_scratch


def show(host: str, detected: Detected) -> None:
    found = detected["found"]
    backend = detected["backend"] or backend_of(found)
    table = Table("", "", box=None, show_header=False)
    table.columns[0].style, table.columns[1].overflow = "dim", "fold"
    table.add_row("python", found["python"])
    for name, detection in found["backends"].items():
        if name in (backend, backend_of(found)):
            table.add_row("back end", detection["summary"])
        for choice in detection["choices"] if name == backend else []:
            for option, remark in choice["options"].items():
                marked = f"{option} (default)" if option == choice["default"] else option
                table.add_row(choice["key"], f"{marked}: {remark}" if remark else marked)
    scratch, why_not = found["scratch"], why_not_scratch(found, backend)
    unused = f"; not used, since {why_not}" if why_not and "jobyard_data" not in detected["variables"] else ""
    table.add_row("scratch", scratch["path"] + unused if scratch else "none found")
    console().print(Text(host, "bold"), table)
