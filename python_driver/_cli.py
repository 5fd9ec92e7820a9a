"""The `jobyard` command."""

import functools
import os
import re
import shlex
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import click

from . import _report
from ._ansible import Settings
from ._client import Answer, Client, Record
from ._errors import Conflict, InvalidJob, Unreachable
from ._terminal import Terminal

_EXIT_BY_STATE = {"unknown": 4, "failed": 1, "cancelled": 5}  # Of several jobs, the first state here counts.
_EXIT_BY_ERROR = {InvalidJob: 2, Conflict: 3, Unreachable: 4, TimeoutError: 124}
_INTERRUPTED = 130


@dataclass
class Session:
    client: Client
    terminal: Terminal
    name: str | None

    @property
    def subject(self) -> dict[str, str]:
        name = self.name or ""
        is_file = "/" in name or (name.endswith((".yml", ".yaml", ".json", ".j2")) and os.path.exists(name))
        return {"file" if is_file else "name": name}

    def warn_of_silences(self, answer: Answer) -> None:
        self.terminal.stop_status()
        for silence in answer.silences:
            self.terminal.warning(silence)

    def show(self, answer: Answer, show_record: Callable[[Record], None] | None = None) -> None:
        self.warn_of_silences(answer)
        if self.terminal.as_json:
            self.terminal.json(answer.records)
        elif show_record:
            for record in answer.records:
                show_record(record)

    def tell_of_missing(self, answer: Answer) -> None:
        if answer.missing:
            self.terminal.warning(f"Not submitted: {', '.join(answer.missing)}.")

    def conclude(self, answer: Answer) -> int:
        if not answer.names:
            self.show(answer, self.terminal.ending)
            return _EXIT_BY_STATE.get(answer.records[-1]["state"], 0)

        def show_if_it_has_more_to_say(record: Record) -> None:
            if record["state"] != "succeeded" or "benchmark" in record:
                self.terminal.ended(record)

        self.show(answer, show_if_it_has_more_to_say)
        if not self.terminal.as_json:
            self.terminal.table(answer.records, is_aside=True)
        # A job that failed for its predecessor says nothing of its own.
        causes = {record["state"] for record in answer.records if record["reason"] != "dependency"} - {"succeeded"}
        worst = [state for state in _EXIT_BY_STATE if state in (causes or {each["state"] for each in answer.records})]
        if not worst and (causes or answer.missing):
            return _EXIT_BY_STATE["unknown"]
        return _EXIT_BY_STATE[worst[0]] if worst else 0

    def conclude_submit(self, answer: Answer, detach: bool, check: bool) -> int:
        if check or (detach and any(record["state"] in ("pending", "running") for record in answer.records)):
            self.show(answer)
            if not check:
                self.point_to_job()
            return 0
        return self.conclude(answer)

    def point_to_job(self) -> None:
        record, settings = None if self.terminal.names else self.terminal.submitted, self.client.settings
        name, target = (record["name"], record["target"]) if record else (self.name, self.client.target)
        words = [name or "", *(word for source in settings.inventory for word in ("-i", source))]
        for extra in settings.extra_vars:  # Only what may be needed to find the job: the rest could hold a secret.
            if isinstance(extra, str) and re.fullmatch(r"@.+|jobyard_home=\S+", extra):
                words += ["-e", extra]
        where = shlex.join(words + (["-t", target] if target else []))
        self.terminal.notice(f"  To follow it:  jobyard logs -f {where}\n  To cancel it:  jobyard cancel {where}")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="jobyard")
def jobyard() -> None:
    """One job file, run on any cluster in an Ansible inventory.

    NAME is a job's name, or its job file.
    """


def _command(name: str, follows: bool = False) -> Callable[[Callable[..., int]], click.Command]:
    """Give a command the options that all share, a Session in their place, and the exit codes."""

    def decorate(body: Callable[..., int]) -> click.Command:
        @jobyard.command(name)
        @click.option("-i", "--inventory", multiple=True, metavar="INV", help="An Ansible inventory.")
        @click.option("-t", "--target", help="A host or group of the inventory.")
        @click.option("-e", "--extra-vars", multiple=True, metavar="K=V", help="An Ansible variable, or @FILE.")
        @click.option("-l", "--limit", metavar="PATTERN", help="Leave out hosts, as Ansible's --limit does.")
        @click.option("-v", "--verbose", count=True, help="Show Ansible's own output.")
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON value on stdout, and nothing else.")
        @functools.wraps(body)
        def command(as_json: bool, target: str | None, name: str | None = None, **options: Any) -> int:
            settings = Settings(*(options.pop(key) for key in ("inventory", "extra_vars", "limit", "verbose")))
            terminal = Terminal(as_json)
            session = Session(Client(settings, target, terminal), terminal, name)
            try:
                terminal.status("Connecting")
                return body(session, **options)
            except (InvalidJob, Conflict, Unreachable, TimeoutError) as error:
                terminal.error(str(error))
                return _EXIT_BY_ERROR[type(error)]
            except KeyboardInterrupt:
                terminal.error("Detached. Whatever was submitted goes on." if follows else "Interrupted.")
                if follows:
                    session.point_to_job()
                return _INTERRUPTED
            except BrokenPipeError:  # As under `| head`. Click would exit with 1, which says that the job failed.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return 128 + signal.SIGPIPE
            finally:
                terminal.stop_status()

        return command

    return decorate


_name = click.argument("name")
_run_number = click.option("--run", type=click.IntRange(1), metavar="N", help="This run instead of the latest.")
_point = click.option("--point", metavar="K=V,…", help="Of a sweep, only the points with these values.")
_detach = click.option("-d", "--detach", is_flag=True, help="Return as soon as the job is submitted.")
_check = click.option("--check", is_flag=True, help="Show what would be done, and do nothing.")
_set = click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change a field, as in env.LR=0.1.")


@_command("run", follows=True)
@click.argument("name", metavar="FILE")
@_detach
@click.option("--again", is_flag=True, help="Start a new run although the same job has succeeded.")
@_check
@_set
def _run(session: Session, detach: bool, again: bool, check: bool, changes: tuple[str, ...]) -> int:
    """Submit a job file, and follow its log to the end."""
    answer = session.client.run(session.name or "", wait=not detach, again=again, check=check, changes=changes)
    return session.conclude_submit(answer, detach, check)


@_command("retry", follows=True)
@_name
@_detach
@_check
@_set
@_run_number
def _retry(session: Session, detach: bool, check: bool, changes: tuple[str, ...], run: int | None) -> int:
    """Run a job that did not succeed again, from its stored snapshot."""
    answer = session.client.control(session.subject, "retry", check, wait=not detach, set=changes, run=run)
    return session.conclude_submit(answer, detach, check)


@_command("status")
@_name
@_run_number
@_point
def _status(session: Session, run: int | None, point: str | None) -> int:
    """Show a job's record."""
    answer = session.client.info(session.subject, run=run, point=point)
    session.show(answer, None if answer.names else session.terminal.details)
    if answer.names and not session.terminal.as_json:
        session.terminal.table(answer.records)
    session.tell_of_missing(answer)
    return _query_exit(answer)


@_command("wait", follows=True)
@_name
@click.option("--timeout", metavar="T", help="Give up after this long: 90, 90s or 2h.")
@_run_number
def _wait(session: Session, timeout: str | None, run: int | None) -> int:
    """Wait for a job to end, and exit as it did."""
    limit = float(timeout) if timeout and re.fullmatch(r"[0-9]+(\.[0-9]+)?", timeout) else timeout
    answer = session.client.info(session.subject, limit, wait=True, run=run)
    if answer.missing:
        raise InvalidJob(f"Not submitted: {', '.join(answer.missing)}. Run the file again to go on.")
    return session.conclude(answer)


@_command("logs", follows=True)
@_name
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@_run_number
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="This attempt instead of the latest.")
@click.option("--rank", type=click.IntRange(0), metavar="N", help="This rank only.")
@_point
def _logs(session: Session, follow: bool, **which: Any) -> int:
    """Show a job's log."""
    terminal = session.terminal
    terminal.kept_log = [] if terminal.as_json else None
    answer = session.client.info(session.subject, logs=True, wait=follow, **which)
    log = "".join(terminal.kept_log or [])
    for record in answer.records:
        record["log"] = _own_lines(log, record["name"]) if answer.names else log
    session.show(answer, terminal.ending if follow else None)
    return _query_exit(answer)


@_command("cancel")
@_name
@click.option("--force", is_flag=True, help="Free the name even if the job is not known to have stopped.")
def _cancel(session: Session, force: bool) -> int:
    """End a job's active runs, and wait until they are gone."""

    def show(record: Record) -> None:
        if not record["changed"]:
            session.terminal.notice(f"{record['name']} had already ended.")
        session.terminal.ending({**record, "log_tail": []})

    session.terminal.status("Cancelling")
    session.show(session.client.control(session.subject, "cancel", force=force), show)
    return 0


@_command("list")
def _list(session: Session) -> int:
    """List each job's latest run."""
    answer = session.client.info({})
    session.show(answer)
    if not session.terminal.as_json:
        session.terminal.table(answer.records)
    return _EXIT_BY_ERROR[Unreachable] if answer.silences else 0


@_command("fetch")
@_name
@click.option("-o", "--output", default=".", metavar="DIR", help="Write to DIR/NAME. The default is ./NAME.")
@_run_number
@_point
def _fetch(session: Session, output: str, **which: Any) -> int:
    """Copy a job's outputs to this machine."""
    answer = session.client.info(session.subject, dest=os.path.abspath(os.path.expanduser(output)), **which)
    session.show(answer)
    if answer.files:
        folder = answer.folder.parent if answer.names and answer.folder else answer.folder
        session.terminal.notice(f"Fetched {len(answer.files)} file{'s' * (len(answer.files) > 1)} into {folder}.")
    else:
        session.terminal.warning("No file matches the job's outputs.")
    return _EXIT_BY_ERROR[Unreachable] if answer.silences else 0


@_command("report")
@_name
@click.option("--format", type=click.Choice(_report.FORMATS), help="The default is a table, or by FILE's suffix.")
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="Write to this file.")
@_run_number
@_point
def _report_on(session: Session, format: str | None, output: Path | None, **which: Any) -> int:
    """Show each point's time and memory, and how a benchmark's points compare."""
    terminal = session.terminal
    if terminal.as_json and (output or format not in (None, "json")):
        raise InvalidJob("--json prints the report as JSON, so it goes with neither -o nor another --format.")
    by_suffix = _report.FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "", "table")
    format = "json" if terminal.as_json else format or by_suffix
    answer = session.client.info(session.subject, timelines=format == "html", **which)
    if answer.names:
        raise InvalidJob(f"A report is about one job, and the file holds {len(answer.names)}. Give a job's name.")
    session.warn_of_silences(answer)
    text = _report.written(answer.records[-1], format)
    if not output:
        terminal.document(text)
        return _query_exit(answer)
    try:
        output.expanduser().write_bytes(text.encode())
    except OSError as error:
        raise InvalidJob(f"{output} cannot be written: {error.strerror}.") from None
    terminal.notice(f"Wrote {output}.")
    return _query_exit(answer)


@_command("remove")
@_name
@click.option("--purge", is_flag=True, help="Delete the job's JOB_DIRs too, with their checkpoints.")
def _remove(session: Session, purge: bool) -> int:
    """Delete the records and logs of a job that is not active."""

    def show(record: Record) -> None:
        kept = f" Its JOB_DIR stays: {record['job_dir']}" if record["job_dir"] and not purge else ""
        session.terminal.notice(f"Removed {record['name']}.{kept}")

    session.show(session.client.control(session.subject, "remove", purge=purge), show)
    return 0


def _own_lines(log: str, name: str) -> str:
    """Pick one job's lines from the log of several. A sweep's keep their point."""
    lines = re.findall(rf"^\[{re.escape(name)}(?:\] | ([^\n]*?\] ))([^\n]*\n)", log, re.MULTILINE)
    return "".join(f"[{point}{line}" if point else line for point, line in lines)


def _query_exit(answer: Answer) -> int:
    return _EXIT_BY_STATE["unknown"] if any(record["state"] == "unknown" for record in answer.records) else 0


def main() -> NoReturn:
    # Unwinding removes the private folder, and stops Ansible.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(jobyard.main(standalone_mode=False))
    except click.ClickException as error:
        if "--json" in sys.argv:
            Terminal(as_json=True).error(error.format_message())
        else:
            error.show()
        sys.exit(_EXIT_BY_ERROR[InvalidJob])
    except click.Abort:
        sys.exit(_INTERRUPTED)
