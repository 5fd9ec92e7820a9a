"""The GPUs of plain hosts, as the command shows them."""

from collections.abc import Iterable, Mapping

from ansible_collections.jobyard.core.plugins.module_utils._job.messages import GpusReply
from ansible_collections.jobyard.core.plugins.module_utils._job.types import Record
from rich.table import Table
from rich.text import Text


def table(by_host: Mapping[str, GpusReply]) -> Table:
    """GPUs of one model and holder share a row."""
    shown = Table("HOST", "GPUS", "MODEL", "HOLDER", box=None, pad_edge=False)
    for column in shown.columns:
        column.overflow = "fold"
    for host, reply in sorted(by_host.items()):
        alike: dict[tuple[str, str | None], list[int]] = {}
        for row in reply["gpus"]:
            alike.setdefault((row["model"], row["holder"]), []).append(row["index"])
        for (model, holder), indices in alike.items():
            shown.add_row(host, _joined(indices), model, holder or Text("free", "green"))
        if "trouble" in reply:
            shown.add_row(host, "", "", Text(reply["trouble"], "yellow"))
    return shown


def of_run(record: Record) -> str:
    return "; ".join(f"{host}: {_joined(indices)}" for host, indices in record.get("gpus", {}).items())


def _joined(indices: Iterable[int]) -> str:
    return ",".join(map(str, indices))
