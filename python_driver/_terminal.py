"""What the command shows. Logs, tables and JSON go to stdout, and all that is said about them to stderr."""

import difflib
import json
import re
import sys
from datetime import UTC, datetime

from ansible_collections.jobyard.core.plugins.module_utils._job.messages import Diff
from ansible_collections.jobyard.core.plugins.module_utils._job.types import Record, State
from ansible_collections.jobyard.core.plugins.module_utils._job.words import commit_of
from ansible_collections.jobyard.core.plugins.module_utils._programs.registry import PROGRAMS
from rich.console import Console, RenderableType
from rich.status import Status
from rich.table import Table
from rich.text import Text

from . import _gpus, _report, _sweeps
from ._client import Observer
from ._report.words import size

_STYLES = {"succeeded": "green", "failed": "red", "cancelled": "yellow", "running": "cyan", "unknown": "magenta"}
_RANK_PREFIX = re.compile(r"^\[(\d+)\] ", re.MULTILINE)


class Terminal(Observer):
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.log_is_on_terminal = sys.stdout.isatty() and not as_json
        self.submitted: Record | None = None
        self.names: list[str] = []  # The jobs of a file of several.
        self._shown: set[str | None] = set()
        self.kept_log: list[str] | None = None  # A list collects the log in place of showing it.
        self._aside = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._spinner: Status | None = None
        self.has_shown_log = False
        self._is_mid_line = False
        self._end_of_log = ""  # As far as it is on the screen.

    def status(self, text: str) -> None:
        self._show_live(Text(text) if text else None)

    def progress(self, name: str, counts: dict[State, int], message: str) -> None:
        self._show_live(_sweeps.progress(name, counts, message))

    def question(self, text: str, is_secret: bool) -> None:
        self.stop_status()

    def _show_live(self, line: RenderableType | None) -> None:
        if line is None or self._is_mid_line or not self._aside.is_terminal:
            self.stop_status()
        elif self._spinner:
            self._spinner.update(line)
        else:
            self._spinner = self._aside.status(line)
            self._spinner.start()

    def stop_status(self) -> None:
        if self._spinner:
            self._spinner.stop()
            self._spinner = None

    def notice(self, text: str, style: str = "") -> None:
        self._aside.print(f"\n{text}" if self._is_mid_line else text, style=style)
        self._is_mid_line = False

    def warning(self, text: str) -> None:
        self.notice(f"Warning: {text}", "yellow")

    def log(self, text: str) -> None:
        if self.kept_log is not None:
            self.kept_log.append(text)
            return
        self.stop_status()
        stream = sys.stderr if self.as_json else sys.stdout
        if stream.isatty() and self._aside.color_system and not self._aside.no_color:
            text = _RANK_PREFIX.sub(lambda prefix: f"\x1b[{32 + int(prefix[1]) % 5}m[{prefix[1]}]\x1b[0m ", text)
        stream.buffer.write(text.encode())
        stream.flush()
        self.has_shown_log |= bool(text)
        self._is_mid_line = not text.endswith("\n")
        self._end_of_log = (self._end_of_log + text)[-16384:] if stream.isatty() else ""

    def accepted(self, record: Record, action: str, diff: Diff) -> None:
        self.stop_status()
        self.submitted = record
        if "request" in record:
            self._plan(record, action, diff)
        elif action == "done":
            self.notice(f"{record['name']} has already succeeded, so nothing ran. --again forces a new run.")
        else:
            self.notice(
                f"{'Attached to' if action == 'attach' else 'Submitted'} {_title(record)}{_sweeps.share(record)}.",
                "dim",
            )
            self._memory(record)

    def several(self, names: list[str]) -> None:
        self.names = names

    def ended(self, record: Record) -> None:
        """Show the ending of one of several jobs, unless it has been shown."""
        if record["key"] not in self._shown:
            self._shown.add(record["key"])
            self.ending(record)

    def _plan(self, record: Record, action: str, diff: Diff) -> None:
        first = "cancel the active run and " if action == "replace" else ""
        self.notice(f"Would {first}start {_title(record)}{_sweeps.share(record)}.")
        self._memory(record)
        if self.as_json:
            return
        for line in difflib.ndiff(diff["before"].splitlines(), diff["after"].splitlines()):
            if not line.startswith("?"):
                console().print(line, style={"+": "green", "-": "red"}.get(line[0], ""), soft_wrap=True)
        for name, value in record["request"].items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            print(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}")

    def _memory(self, record: Record) -> None:
        if record["memory_reason"] and record["requested_memory_bytes"]:
            self.notice(f"Memory: {record['requested_memory_bytes'] >> 20}M, since {record['memory_reason']}.", "dim")

    def error(self, message: str) -> None:
        self.stop_status()
        if self.as_json:
            print(json.dumps({"error": message}))
        else:
            self.notice(message, "red")

    def json(self, value: object) -> None:
        print(json.dumps(value, indent=2))

    def document(self, text: str) -> None:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()

    def ending(self, record: Record) -> None:
        self.stop_status()
        if any(point["samples"] for point in record["points"]):
            self.document(f"\n{_report.written(record, 'table')}\n")
        if "counts" in record:
            for failure in _sweeps.failures(record):
                self._aside.print(failure)
        elif record["log_tail"] and self._end_of_log.splitlines()[-len(record["log_tail"]) :] != record["log_tail"]:
            source = "" if record["failed_rank"] is None else f" of rank {record['failed_rank']}"
            self.notice(f"Last lines{source}:", "dim")
            for line in record["log_tail"]:
                self._aside.print(Text("  ") + Text.from_ansi(line))
        if numbers := _sweeps.outcome_in_numbers(record):
            self.notice(f"Metrics: {numbers}.")
        took = f" in {_duration(record)}" if record["state"] == "succeeded" and record["started_at"] else ""
        why = f": {record['message']}" if record["message"] not in ("", record["state"]) else "."
        if "counts" in record and record["state"] in ("succeeded", "failed") and record["started_at"]:
            why = f": {_sweeps.tally(record['counts'])}."
        verb = {"cancelled": "was cancelled", "succeeded": "succeeded", "failed": "failed"}
        said = verb.get(record["state"], f"is {record['state']}")
        self.notice(f"{_title(record)} {said}{took}{why}", _STYLES.get(record["state"], ""))

    def details(self, record: Record) -> None:
        hook = record.get("on_end")
        rows = {
            "state": _state(record),
            "message": record["message"] if record["message"] != record["state"] else None,
            "points": _sweeps.tally(record.get("counts", {})),
            "metrics": Text(_sweeps.outcome_in_numbers(record)),
            "exit code": record["exit_code"],
            "attempt": record["attempt"],
            "hosts": ", ".join(record["hosts"]),
            "GPUs": _gpus.of_run(record),
            "back end": " ".join(
                filter(None, [record["backend"], record["native_id"] and f"(id {record['native_id']})"])
            ),
            **{name: value for each in PROGRAMS.values() for name, value in each.status_rows(record).items()},
            "commit": record["source"] and commit_of(record["source"]),
            "JOB_DIR": record["job_dir"],
            "submitted": _local_time(record["submitted_at"]),
            "expected start": _local_time(record["expected_start"]),
            "started": _local_time(record["started_at"]),
            "ended": _local_time(record["ended_at"]),
            "time": _duration(record),
            "peak memory": record["usage"]["peak_memory_bytes"] and size(record["usage"]["peak_memory_bytes"]),
            "on_end": hook and Text.from_ansi(hook["message"] or hook["state"]),
            "last lines": "" if "counts" in record else Text.from_ansi("\n".join(record["log_tail"])),
        }
        table = Table("", "", box=None, show_header=False)
        table.columns[0].style, table.columns[0].no_wrap, table.columns[1].overflow = "dim", True, "fold"
        for name, value in rows.items():
            if value or value == 0:
                table.add_row(name, value if isinstance(value, Text) else str(value))
        console().print(Text(_title(record), "bold"), table)
        if "counts" in record:
            console().print(*_sweeps.details(record), sep="\n")

    def table(self, records: list[Record], is_aside: bool = False) -> None:
        if not records:
            self.notice("There are no jobs.")
            return
        console(is_aside).print(job_table(records))


def job_table(records: list[Record]) -> Table:
    table = Table("NAME", "TARGET", "RUN", "STATE", "SUBMITTED", "TIME", "MESSAGE", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow, column.no_wrap = "fold", column.header in ("RUN", "STATE", "SUBMITTED", "TIME")
    for record in records:
        message = record["message"] if record["message"] != record["state"] else ""
        message = message or _sweeps.tally(record.get("counts", {}))
        if record["expected_start"]:
            message += f"; expected to start {_local_time(record['expected_start'])[5:16]}"
        cells = record["name"], record["target"], str(record["run_number"]), _state(record)
        table.add_row(*cells, _local_time(record["submitted_at"])[5:16], _duration(record), message)
    return table


def console(is_aside: bool = False) -> Console:
    # A pipe has no width, and a line that is folded there is lost to grep.
    width = None if (sys.stderr if is_aside else sys.stdout).isatty() else 10_000
    return Console(stderr=is_aside, highlight=False, markup=False, emoji=False, width=width)


def _title(record: Record) -> str:
    return f"{record['name']} (run {record['run_number']}{f' on {target}' if (target := record['target']) else ''})"


def _state(record: Record) -> Text:
    reason = f" ({record['reason']})" if record["reason"] else ""
    return Text(record["state"] + reason, _STYLES.get(record["state"], ""))


def _local_time(stamp: str | None) -> str:
    return f"{datetime.fromisoformat(stamp).astimezone():%Y-%m-%d %H:%M:%S}" if stamp else ""


def _duration(record: Record) -> str:
    seconds = record["usage"]["wall_s"]
    if seconds is None:
        if not record["started_at"]:
            return ""
        end = datetime.fromisoformat(record["ended_at"]) if record["ended_at"] else datetime.now(UTC)
        seconds = max(0, (end - datetime.fromisoformat(record["started_at"])).total_seconds())
    if seconds < 60:
        return f"{seconds:.1f}s"
    hours, minutes = divmod(int(seconds) // 60, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{int(seconds) % 60:02}s"
