"""The engine's report in a playbook, on Ansible's display."""

from __future__ import annotations

import time
from collections.abc import Mapping

from ansible.utils.display import Display

from ...module_utils._job.messages import Diff, DiskRow
from ...module_utils._job.types import Record, State
from ...module_utils._store.logs import harmless
from .._engine.report import Report

_PROGRESS_INTERVAL = 10
_LONGEST_LINE = 1 << 16
# A task's result is copied several times over, and stays in the controller's memory.
_MOST_KEPT = 4 << 20


class DisplayReport(Report):
    def __init__(self, no_log: bool) -> None:
        self.log_end = ""
        self.is_log_cut = False
        self._no_log = no_log
        self._status = ""
        self._partial_line = ""
        self._progress_at = self._bar_at = 0.0

    def status(self, text: str) -> None:
        if text and text != self._status:
            self.notice(text)
        self._status = text

    def progress(self, name: str, counts: Mapping[State, int], message: str) -> None:
        if time.monotonic() - self._progress_at > _PROGRESS_INTERVAL:
            self._progress_at = time.monotonic()
            tally = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
            self.status("; ".join(filter(None, [f"{name}: {tally}", message])))

    def notice(self, text: str) -> None:
        self._display(harmless(text))

    def warning(self, text: str) -> None:
        Display().warning("no_log hides a warning of jobyard's." if self._no_log else harmless(text))

    def log(self, text: str) -> None:
        self.is_log_cut |= len(self.log_end) + len(text) > _MOST_KEPT
        self.log_end = (self.log_end + text)[-_MOST_KEPT:]
        lines, has_end, self._partial_line = (self._partial_line + text).rpartition("\n")
        if has_end:
            self._display(lines + "\n")
        # Ansible's display has only whole lines, so a progress bar gets one now and then.
        if "\r" in self._partial_line:
            *earlier, latest = self._partial_line.rstrip("\r").split("\r")
            self._partial_line = self._partial_line[len("\r".join(earlier)) :]
            if time.monotonic() - self._bar_at > _PROGRESS_INTERVAL:
                self._bar_at = time.monotonic()
                self._display(latest + "\n")
        if len(self._partial_line) > _LONGEST_LINE:
            self._display(self._partial_line + "\n")
            self._partial_line = ""

    def accepted(self, record: Record, action: str, diff: Diff) -> None:
        if action == "done":
            self.notice(f"{record['name']} has already succeeded. To force a new run, add `again: true` to the task.")

    def ended(self, record: Record) -> None:
        self.notice(f"{record['name']} has ended: {record['state']}")

    def records(self, records: list[Record], host: str) -> None:
        for record in records:
            is_planned = "request" in record  # As in check mode, where nothing is pending.
            state = ": ".join(filter(None, [None if is_planned else record["state"], record["message"]]))
            self.notice(f"{record['name']} run {record['run_number']} on {record['target']}: {state}")

    def disk(self, rows: list[DiskRow]) -> None:
        freed, kept = (sum(row[key] for row in rows) / 2**20 for key in ("freed_bytes", "kept_bytes"))
        self.notice(f"On {rows[0]['host']}: {freed:,.1f} MiB freed, {kept:,.1f} MiB kept")

    def _display(self, text: str) -> None:
        if not self._no_log:
            Display().display(text)
