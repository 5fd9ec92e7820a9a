"""What a run has used, and for a benchmark how its points compare."""

import json

from ansible_collections.jobyard.core.plugins.module_utils._job.types import Record

from .._errors import InvalidJob

FORMATS = ("table", "markdown", "csv", "json", "html")
FORMAT_BY_SUFFIX = {".md": "markdown", ".csv": "csv", ".json": "json", ".html": "html", ".htm": "html"}


def check_format(name: str) -> None:
    if name not in FORMATS:
        raise InvalidJob(f'format: "{name}" is not a choice. The choices are {", ".join(FORMATS)}.')


def written(record: Record, format: str, sort: str | None = None) -> str:
    """`sort` is the metric by which the record's points have been ordered."""
    from . import figures, page, text  # Most calls write no report, and would pay for the imports.

    report = figures.report_of(record, sort)
    writers = {"table": text.as_table, "markdown": text.as_markdown, "csv": text.as_csv, "html": page.as_html}
    document = json.dumps(report, indent=2) + "\n" if format == "json" else writers[format](report)
    return document.encode(errors="replace").decode()  # A parameter may hold bytes that are not UTF-8.
