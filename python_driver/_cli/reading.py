"""The commands that read jobs."""

import os
import re
from pathlib import Path

import click

from .. import _report
from .._client import Answer
from .._errors import InvalidJob, Unreachable
from . import completing
from .group import command, name_argument, run_option
from .invocation import EXIT_BY_ERROR, EXIT_BY_STATE, Invocation

_point = click.option("--point", metavar="K=V,…", help="Of a sweep, only the points with these values.")


@command("status")
@name_argument
@run_option
@_point
def _status(invocation: Invocation, run: int | None, point: str | None) -> int:
    """Show a job's record."""
    answer = invocation.client.info(invocation.subject, run=run, point=point)
    invocation.show(answer, None if answer.names else invocation.terminal.details)
    if answer.names and not invocation.terminal.as_json:
        invocation.terminal.table(answer.records)
    invocation.tell_of_missing(answer)
    return _query_exit(answer)


@command("wait", follows=True)
@name_argument
@click.option("--timeout", metavar="T", help="Give up after this long: 90, 90s or 2h.")
@run_option
def _wait(invocation: Invocation, timeout: str | None, run: int | None) -> int:
    """Wait for a job to end, and exit as it did."""
    answer = invocation.client.info(invocation.subject, timeout, wait=True, run=run)
    if answer.missing:
        raise InvalidJob(f"Not submitted: {', '.join(answer.missing)}. Run the file again to go on.")
    return invocation.conclude(answer)


@command("logs", follows=True)
@name_argument
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@run_option
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="This attempt instead of the latest.")
@click.option("--rank", type=click.IntRange(0), metavar="N", help="This rank only.")
@click.option("--tail", type=click.IntRange(0), metavar="N", help="Only the last N lines.")
@_point
def _logs(invocation: Invocation, follow: bool, **which: int | str | None) -> int:
    """Show a job's log."""
    terminal = invocation.terminal
    terminal.kept_log = [] if terminal.as_json else None
    answer = invocation.client.info(invocation.subject, logs=True, wait=follow, **which)
    log = "".join(terminal.kept_log or [])
    for record in answer.records:
        record["log"] = _own_lines(log, record["name"]) if answer.names else log
    invocation.show(answer, terminal.ending if follow else None)
    if answer.records and which["tail"] != 0 and not (follow or terminal.as_json or terminal.has_shown_log):
        terminal.notice("The log is empty.", "dim")
    return _query_exit(answer)


@command("list")
@click.option("-w", "--watch", is_flag=True, help="Keep the table up to date, until Ctrl-C.")
def _list(invocation: Invocation, watch: bool) -> int:
    """List each job's latest run."""
    from .. import _listing  # It imports Rich.

    if watch:
        if invocation.terminal.as_json:
            raise InvalidJob("--json prints one value, so it does not go with --watch. Call `list --json` in a loop.")
        _listing.watch(invocation.terminal, invocation.client)
    answer = invocation.client.info({}) if invocation.terminal.as_json else invocation.client.list_with_gpus()
    invocation.show(answer)
    if not invocation.terminal.as_json:
        _listing.show(invocation.terminal, answer)
    return EXIT_BY_ERROR[Unreachable] if answer.silences else 0


@command("fetch")
@name_argument
@click.argument("globs", metavar="[GLOB]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    default=".",
    metavar="DIR",
    shell_complete=completing.folders,
    help="Write to DIR/NAME. The default is ./NAME.",
)
@run_option
@_point
@click.option("--best", metavar="METRIC", help="Of a sweep, only the point with the lowest METRIC, or highest -METRIC.")
def _fetch(invocation: Invocation, globs: tuple[str, ...], output: str, **which: int | str | None) -> int:
    """Copy a job's outputs, or the files that the GLOBs match, to this machine."""
    dest = os.path.abspath(os.path.expanduser(output))
    answer = invocation.client.info(invocation.subject, dest=dest, outputs=list(globs) or None, **which)
    invocation.show(answer)
    if answer.files:
        folder = answer.folder.parent if answer.names and answer.folder else answer.folder
        files = "1 file" if len(answer.files) == 1 else f"{len(answer.files)} files"
        invocation.terminal.notice(f"Fetched {files} into {folder}.")
    else:
        invocation.terminal.warning("Nothing was fetched.")
    return EXIT_BY_ERROR[Unreachable] if answer.silences else 0


@command("report")
@name_argument
@click.option("--format", type=click.Choice(_report.FORMATS), help="The default is a table, or by FILE's suffix.")
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="Write to this file.")
@run_option
@_point
@click.option("--sort", metavar="METRIC", help="Put the lowest first, or with --sort=-METRIC the highest.")
def _report_on(
    invocation: Invocation, format: str | None, output: Path | None, sort: str | None, **which: int | str | None
) -> int:
    """Show each point's metrics, time and memory, and how a benchmark's points compare."""
    terminal = invocation.terminal
    if terminal.as_json and (output or format not in (None, "json")):
        raise InvalidJob("--json prints the report as JSON, so it goes with neither -o nor another --format.")
    by_suffix = _report.FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "", "table")
    format = "json" if terminal.as_json else format or by_suffix
    answer = invocation.client.info(invocation.subject, timelines=format == "html", sort=sort, **which)
    if answer.names:
        raise InvalidJob(f"A report is about one job, and the file holds {len(answer.names)}. Give a job's name.")
    invocation.warn_of_silences(answer)
    text = _report.written(answer.records[-1], format, sort)
    if not output:
        terminal.document(text)
        return _query_exit(answer)
    try:
        output.expanduser().write_bytes(text.encode())
    except OSError as error:
        raise InvalidJob(f"{output} cannot be written: {error.strerror}.") from None
    terminal.notice(f"Wrote {output}.")
    return _query_exit(answer)


def _own_lines(log: str, name: str) -> str:
    """Pick one job's lines from the log of several. A sweep's keep their point."""
    lines = re.findall(rf"^\[{re.escape(name)}(?:\] | ([^\n]*?\] ))([^\n]*\n)", log, re.MULTILINE)
    return "".join(f"[{point}{line}" if point else line for point, line in lines)


def _query_exit(answer: Answer) -> int:
    return EXIT_BY_STATE["unknown"] if any(record["state"] == "unknown" for record in answer.records) else 0
