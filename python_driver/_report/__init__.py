"""What a run has used, and for a benchmark how its points compare."""

import json
from collections.abc import Callable

from .._client import Record
from .._errors import InvalidJob
from . import page, text
from .figures import Report, report_of

_WRITERS: dict[str, Callable[[Report], str]] = {
    "table": text.as_table,
    "markdown": text.as_markdown,
    "csv": text.as_csv,
    "json": lambda report: json.dumps(report, indent=2) + "\n",
    "html": page.as_html,
}
FORMATS = tuple(_WRITERS)
FORMAT_BY_SUFFIX = {".md": "markdown", ".csv": "csv", ".json": "json", ".html": "html", ".htm": "html"}


def check_format(name: str) -> None:
    if name not in FORMATS:
        raise InvalidJob(f'format: "{name}" is not a choice. The choices are {", ".join(FORMATS)}.')


def written(record: Record, format: str) -> str:
    # A parameter may hold bytes that are not UTF-8.
    return _WRITERS[format](report_of(record)).encode(errors="replace").decode()
