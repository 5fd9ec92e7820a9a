"""How a sweep looks on a terminal."""

from collections import defaultdict
from collections.abc import Mapping

from ansible_collections.jobyard.core.plugins.module_utils._job import ranking
from ansible_collections.jobyard.core.plugins.module_utils._job.matrix import label_of
from ansible_collections.jobyard.core.plugins.module_utils._job.types import Params, Point, Record, State
from rich.console import RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_MOST_SHOWN = 10


def label(params: Params) -> str:
    return printable(label_of(params))


def tally(counts: Mapping[State, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)


def progress(name: str, counts: Mapping[State, int], message: str) -> RenderableType:
    total = sum(counts.values())
    ended = total - counts["pending"] - counts["running"]
    row = Table.grid(padding=(0, 1))
    words = "; ".join(filter(None, [f"{ended:,}/{total:,}: {tally(counts)}", message]))
    row.add_row(Text(name), ProgressBar(total, ended, width=30, complete_style="green"), Text(printable(words)))
    return row


def failures(record: Record) -> list[Text]:
    by_reason = defaultdict(list)
    for point in record["points"]:
        if point["state"] == "failed":
            by_reason[point["reason"]].append(point)
    lines = []
    for reason, points in by_reason.items():
        lines.append(Text(f"{len(points):,} failed with {reason}:", "red"))
        for point in points[:_MOST_SHOWN]:
            lines.append(Text.assemble("  ", (label(point["params"]), "bold"), f": {printable(point['message'])}"))
            lines += [Text("    ") + Text.from_ansi(point["last_line"])] if point["last_line"] else []
        if points[_MOST_SHOWN:]:
            lines.append(Text(f"  and {len(points) - _MOST_SHOWN:,} more, which `jobyard report` lists", "dim"))
    return lines


def share(record: Record) -> str:
    """How many of the points a run has to run, as the end of a sentence."""
    if "counts" not in record:
        return ""
    total, own = len(record["points"]), sum(point["run_number"] == record["run_number"] for point in record["points"])
    return f" with {total:,} points" if own == total else f" with the {own:,} of {total:,} points that are left"


def details(record: Record) -> list[Text]:
    """A few points are shown one by one, as after --point. Of many, the failures are."""
    if record["points"][_MOST_SHOWN:]:
        return failures(record)
    lines = []
    for point in record["points"]:
        about = [point["state"], point["message"], numbers(point), ", ".join(point["hosts"]), point["job_dir"]]
        lines.append(Text.assemble((label(point["params"]), "bold"), ": ", "; ".join(filter(None, about))))
    return lines


def numbers(of: Record | Point) -> str:
    """The metrics, and what there is to say about them."""
    pairs = [f"{name} {ranking.as_text(value)}" for name, value in of.get("metrics", {}).items() if value is not None]
    more = f" and {len(pairs) - _MOST_SHOWN} more" if pairs[_MOST_SHOWN:] else ""
    return printable("; ".join(filter(None, [", ".join(pairs[:_MOST_SHOWN]) + more, of.get("metrics_message")])))


def outcome_in_numbers(record: Record) -> str:
    """A job's metrics, or a sweep's best point. If none has a number, why."""
    if "counts" not in record:
        return numbers(record)
    whys = (point.get("metrics_message") for point in record["points"] if point["state"] == "succeeded")
    return printable(ranking.standing(record) or next(filter(None, whys), ""))


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)
