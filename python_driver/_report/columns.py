"""A report as the lines and cells that people read, in whichever markup."""

import shlex
from collections.abc import Callable
from typing import NamedTuple

from .._sweeps import printable
from . import metrics, words
from .figures import FASTEST, SLOWER
from .statistics import CONFIDENCE
from .types import Report, Row


class Column(NamedTuple):
    title: str
    cells: list[str]
    is_figure: bool


def title(report: Report) -> str:
    where = f" on {report['target']}" if report["target"] else ""
    return f"{report['name']} (run {report['run_number']}{where}): {_state(report)}"


def setting(report: Report) -> list[str]:
    lines = [f"Ran on {words.machine(kind)}." for kind in report["machines"]]
    if report["benchmark"]:
        runs = words.counted(report["benchmark"]["runs"], "timed run")
        if report["benchmark"]["warmup"]:
            runs += f", after {words.counted(report['benchmark']['warmup'], 'warm-up run')}"
        lines.insert(0, f"Each point gets {runs}.")
    if report["started_at"]:
        lines.insert(0, f"Started on {words.date(report['started_at'])}.")
    return lines


def program(report: Report) -> list[str]:
    """What a benchmark has timed, as lines for a font of fixed width."""
    variables = "\n".join(f"{name}={shlex.quote(value)}" for name, value in (report["env"] or {}).items())
    return [
        f"{'' if index else label:9}{printable(line)}".rstrip()
        for label, text in (("command:", report["command"]), ("env:", variables))
        if text
        for index, line in enumerate(text.rstrip("\n").split("\n"))
    ]


def legend(report: Report) -> list[str]:
    """What the table's headings leave unsaid."""
    if not any(point.get("verdict") for point in report["points"]):
        return []
    return [f"Relative time is the mean over the lowest mean, with its {CONFIDENCE} confidence interval."]


def parameter_names(report: Report) -> list[str]:
    return list(dict.fromkeys(name for point in report["points"] for name in point["params"]))


def columns(report: Report) -> list[Column]:
    """Those in which no point has anything to say are left out."""
    points = report["points"]
    found = [
        Column(name, [printable(point["params"].get(name, "")) for point in points], False)
        for name in parameter_names(report)
    ]
    found += [Column(name, metrics.cells(report, name), True) for name in metrics.names_in(report)]
    for heading, cell in (_OF_BENCHMARK if report["benchmark"] else _OF_JOB).items():
        cells = list(map(cell, points))
        if heading not in _OPTIONAL or set(cells) - {"", words.MISSING}:
            found.append(Column(heading, cells, heading not in ("state", "hosts", "message", "relative time")))
    return found


def _state(point: Row | Report) -> str:
    return str(point["state"]) + (f" ({point['reason']})" if point["reason"] else "")


def _mean(point: Row) -> str:
    return " ± ".join(words.durations(point["mean_s"], point["stddev_s"])) or words.MISSING


def _range(point: Row) -> str:
    return " to ".join(words.durations(point["min_s"], point["max_s"])) or words.MISSING


def _relative(point: Row) -> str:
    if not point["verdict"]:
        return words.MISSING
    interval = (
        "" if point["relative_low"] is None else f" ({point['relative_low']:.2f} to {point['relative_high']:.2f})"
    )
    verdict = "" if point["verdict"] in (SLOWER, FASTEST) or not interval else f", {point['verdict']}"
    return f"{point['relative']:.2f}{interval}{verdict}"


_MEMORY: dict[str, Callable[[Row], str]] = {
    "peak memory": lambda point: words.size(point["peak_memory_bytes"]),
    "GPU memory": lambda point: words.size(point["peak_gpu_memory_bytes"]),
}
_OF_JOB: dict[str, Callable[[Row], str]] = {
    "state": _state,
    "time": lambda point: words.duration(point["wall_s"]),
    "CPU time": lambda point: words.duration(point["cpu_s"]),
    **_MEMORY,
    "hosts": lambda point: ", ".join(point["hosts"][:3]) + (", …" if point["hosts"][3:] else ""),
    "message": lambda point: printable(point["message"]) if point["message"] != point["state"] else "",
}
_OF_BENCHMARK: dict[str, Callable[[Row], str]] = {
    "runs": lambda point: f"{point['runs']}" + (f" + {point['failed_runs']} failed" if point["failed_runs"] else ""),
    "median": lambda point: words.duration(point["median_s"]),
    "mean ± sd": _mean,
    "range": _range,
    "total": lambda point: words.duration(point["total_s"]),
    **_MEMORY,
    "relative time": _relative,
}
_OPTIONAL = ("GPU memory", "hosts", "message", "relative time")
