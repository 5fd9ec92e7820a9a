"""A report as a table, Markdown or CSV."""

import csv
import io
import re

from rich.cells import cell_len

from . import metrics
from .columns import Column, columns, legend, parameter_names, program, setting, title
from .types import Report

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")


def as_table(report: Report) -> str:
    """Rich would take many seconds to lay out a large sweep."""
    lines = ["  ".join(row).rstrip() for row in zip(*map(_padded, columns(report)), strict=True)]
    return _paragraphs([title(report), *setting(report)], program(report), lines, legend(report), report["notes"])


def as_markdown(report: Report) -> str:
    padded = []
    for column in columns(report):
        heading, *cells = _padded(Column(_plain(column.title), list(map(_plain, column.cells)), column.is_figure), 3)
        padded.append([heading, "-" * (cell_len(heading) - 1) + (":" if column.is_figure else "-"), *cells])
    return _paragraphs(
        [f"### {_plain(title(report))}"],
        list(map(_plain, setting(report))),
        _fenced(program(report)),
        [f"| {' | '.join(row)} |" for row in zip(*padded, strict=True)],
        legend(report),
        [f"- {_plain(note)}" for note in report["notes"]],
    )


def as_csv(report: Report) -> str:
    names = parameter_names(report)
    keys = [key for key in report["points"][0] if key not in ("params", "samples", "timeline", "metrics", "curves")]
    of_run, measured = _run_columns(report), metrics.names_in(report)
    output = io.StringIO()
    writer = csv.writer(output)
    headings = [f"params.{name}" if name in keys else name for name in names]
    writer.writerow([*headings, *keys, *of_run, *(f"metrics.{name}" for name in measured)])
    for point in report["points"]:
        cells = [*map(point["params"].get, names), *map(point.get, keys), *of_run.values()]
        writer.writerow(map(_inert, [*cells, *map(point.get("metrics", {}).get, measured)]))
    return output.getvalue()


def _run_columns(report: Report) -> dict[str, str | None]:
    """No parameter's name has a dot, so these never take a parameter's column."""
    if not report["benchmark"]:
        return {}
    variables = {f"env.{name}": value for name, value in (report["env"] or {}).items()}
    return {"run.started_at": report["started_at"], "run.command": report["command"], **variables}


def _fenced(lines: list[str]) -> list[str]:
    """The fence is longer than any in the text, which therefore cannot close it."""
    fence = "`" + max(["``", *re.findall("`+", "\n".join(lines))], key=len)
    return [f"{fence}text", *lines, fence] if lines else []


def _padded(column: Column, least: int = 0) -> list[str]:
    cells = [column.title, *column.cells]
    width = max(least, *map(cell_len, cells))
    gaps = [" " * (width - cell_len(cell)) for cell in cells]
    return [gap + cell if column.is_figure else cell + gap for gap, cell in zip(gaps, cells, strict=True)]


def _paragraphs(*groups: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in groups if lines) + "\n"


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _inert(value: object) -> object:
    """A spreadsheet runs what begins like a formula, and takes a leading apostrophe to mean text."""
    value = " ".join(value) if isinstance(value, list) else value
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
