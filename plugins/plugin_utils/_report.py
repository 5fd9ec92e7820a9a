"""Telling the user what happens while a task runs: through the driver if there is one, else on Ansible's display."""

from __future__ import annotations

import json
import os
import socket
import time
from typing import Any

from ansible.utils.display import Display

from ..module_utils._job.errors import JobError
from ..module_utils._store.logs import harmless
from ._interruption import abandon

DRIVER_SOCKET = "__JOBYARD_EVENTS"
_PROGRESS_INTERVAL = 10


class Report:
    """For a playbook. Ansible shows errors and warnings from the task's result."""

    def __init__(self) -> None:
        self._status = ""
        self._partial_line = ""
        self._progress_at = self._bar_at = 0.0

    def status(self, text: str) -> None:
        """Say what is being waited for, or with empty text, that the waiting is over."""
        if text and text != self._status:
            self.notice(text)
        self._status = text

    def progress(self, name: str, counts: dict[str, int], message: str) -> None:
        if time.monotonic() - self._progress_at > _PROGRESS_INTERVAL:
            self._progress_at = time.monotonic()
            tally = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
            self.status("; ".join(filter(None, [f"{name}: {tally}", message])))

    def notice(self, text: str) -> None:
        Display().display(harmless(text))

    def warning(self, text: str) -> None:
        Display().warning(harmless(text))

    def log(self, text: str) -> None:
        lines, has_end, self._partial_line = (self._partial_line + text).rpartition("\n")
        if has_end:
            Display().display(lines + "\n")
        # Ansible's display has only whole lines, so a progress bar gets one now and then.
        if "\r" in self._partial_line:
            *earlier, latest = self._partial_line.rstrip("\r").split("\r")
            self._partial_line = self._partial_line[len("\r".join(earlier)) :]
            if time.monotonic() - self._bar_at > _PROGRESS_INTERVAL:
                self._bar_at = time.monotonic()
                Display().display(latest + "\n")
        if len(self._partial_line) > 65536:
            self.log("\n")

    def accepted(self, record: dict[str, Any], action: str, diff: dict[str, str]) -> None:
        if action == "done":
            self.notice(f"{record['name']} has already succeeded. To force a new run, use again.")

    def several(self, names: list[str]) -> None:
        """The job file holds these jobs."""

    def ended(self, record: dict[str, Any]) -> None:
        """One of several jobs has ended, while others may go on."""
        self.notice(f"{record['name']} has ended: {record['state']}")

    def records(self, records: list[dict[str, Any]], host: str) -> None:
        for record in records:
            state = ": ".join(filter(None, [record["state"], record["message"]]))
            self.notice(f"{record['name']} run {record['run_number']} on {record['target']}: {state}")

    def fetched(self, folder: str, names: list[str]) -> None:
        pass

    def disk(self, rows: list[dict[str, Any]]) -> None:
        freed, kept = (sum(row[key] for row in rows) / 2**20 for key in ("freed_bytes", "kept_bytes"))
        self.notice(f"On {rows[0]['host']}: {freed:,.1f} MiB freed, {kept:,.1f} MiB kept")

    def error(self, error: JobError, is_minor: bool = False) -> None:
        pass

    def findings(self, findings: list[Any], host: str, unchecked: int) -> None:
        """What the doctor has found on a host, and how many of the inventory's it leaves out."""


class SilentReport(Report):
    """For a task with `no_log`."""

    def notice(self, text: str) -> None:
        pass

    def warning(self, text: str) -> None:
        Display().warning("no_log hides a warning of jobyard's.")

    def log(self, text: str) -> None:
        pass


class DriverReport(Report):
    """Ansible's output would pass through a terminal, its log file and a limit on size, so this goes around it."""

    def __init__(self, path: str) -> None:
        self._path = path

    def check(self) -> None:
        pass

    def _send(self, event: str, **details: Any) -> None:
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(self._path)
                connection.sendall(json.dumps({"event": event, **details}).encode())
        except OSError:
            abandon()  # The driver has gone, and a worker would outlive it for as long as the job runs.

    def status(self, text: str) -> None:
        self._send("status", text=harmless(text))

    def progress(self, name: str, counts: dict[str, int], message: str) -> None:
        self._send("progress", name=name, counts=counts, message=message)

    def notice(self, text: str) -> None:
        self._send("notice", text=harmless(text))

    def warning(self, text: str) -> None:
        self._send("warning", text=harmless(text))

    def log(self, text: str) -> None:
        self._send("log", text=text)

    def accepted(self, record: dict[str, Any], action: str, diff: dict[str, str]) -> None:
        self._send("accepted", record=record, action=action, diff=diff)

    def several(self, names: list[str]) -> None:
        self._send("several", names=names)

    def ended(self, record: dict[str, Any]) -> None:
        self._send("ended", record=record)

    def records(self, records: list[dict[str, Any]], host: str) -> None:
        self._send("records", records=records, host=host)

    def fetched(self, folder: str, names: list[str]) -> None:
        self._send("fetched", folder=folder, names=names)

    def disk(self, rows: list[dict[str, Any]]) -> None:
        self._send("disk", rows=rows)

    def error(self, error: JobError, is_minor: bool = False) -> None:
        self._send("error", kind=error.kind, message=harmless(str(error)), is_minor=is_minor)

    def findings(self, findings: list[Any], host: str, unchecked: int) -> None:
        self._send("findings", findings=findings, host=host, unchecked=unchecked)


def current_report(no_log: bool = False) -> Report:
    """The driver's events are no part of Ansible's output or log, so `no_log` is not about them."""
    if DRIVER_SOCKET in os.environ:
        return DriverReport(os.environ[DRIVER_SOCKET])
    return SilentReport() if no_log else Report()
