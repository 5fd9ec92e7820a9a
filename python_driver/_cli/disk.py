"""What a removal has freed and kept, on a terminal."""

from ansible_collections.jobyard.core.plugins.module_utils._job.messages import DiskRow
from rich.table import Column, Table

from .._report.words import size
from .._terminal import console


def rows_of(name: str, rows: list[DiskRow]) -> list[DiskRow]:
    return [row for row in rows if row["name"] == name]


def show_table(rows: list[DiskRow]) -> None:
    figures = (Column(title, justify="right") for title in ("RUNS REMOVED", "FREED", "KEPT"))
    table = Table(Column("NAME", overflow="fold"), Column("HOST", overflow="fold"), *figures, box=None, pad_edge=False)
    for row in (row for row in rows if row["freed_bytes"] or row["kept_bytes"]):
        name, count = (row["name"], str(len(row["removed_runs"]))) if row["name"] else ("(shared)", "")
        table.add_row(name, row["host"], count, _size(row["freed_bytes"]), _size(row["kept_bytes"]))
    console().print(table)


def total(rows: list[DiskRow], is_check: bool) -> str:
    freed = _size(sum(row["freed_bytes"] for row in rows))
    kept = _size(sum(row["kept_bytes"] for row in rows))
    return f"Would free {freed} and keep {kept}." if is_check else f"Freed {freed} and kept {kept}."


def _size(count: int) -> str:
    return size(count) if count >= 2**20 else f"{count / 2**10:.0f} KiB"
