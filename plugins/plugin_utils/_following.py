"""Following a run on one host: its state, and its log."""

from __future__ import annotations

import base64
import os
import time
from typing import Any

from ..module_utils._job.errors import GaveUp
from ..module_utils._job.states import FINAL
from ..module_utils._runtime.main import FOLLOWED_HERE
from ._log_text import LogText
from ._points import has_points
from ._remote import NoConnection, Remote
from ._report import Report

_SHORTEST_INTERVAL = 0.5
_SHORTEST_MODULE_INTERVAL = 1.0
_LONGEST_QUESTION = 10.0
_RECONNECT_PATIENCE = 120


class Following:
    def __init__(self, remote: Remote, report: Report, found: dict[str, Any]) -> None:
        self._remote = remote
        self._report = report
        self._found = found
        self._record: dict[str, Any] = found["record"]
        self._text = LogText()
        self._cursor: dict[str, Any] | None = None
        self._seen: list[Any] | None = None
        self._rest = 0.0
        self._parent = os.getppid()
        self._is_by_module = remote.site["backend"] not in FOLLOWED_HERE

    def show_log(
        self, attempt: int, rank: int | None = None, only_this_attempt: bool = False, points: list[int] | None = None
    ) -> None:
        self._text = LogText(rank)
        # Points have made different numbers of attempts, so each is shown whole.
        first = 1 if has_points(self._record) and not only_this_attempt else attempt
        self._cursor = {"part": 0, "attempt": first, "offset": 0, "keeps_to_attempt": only_this_attempt, "waits": True}
        self._cursor["only"] = points

    def catch_up(self) -> dict[str, Any]:
        if self._cursor:
            self._cursor["waits"] = False
        while self._ask(patience=0):
            pass
        self._show(self._text.finish())
        return self._record

    def until_end(self, timeout: float | None = None) -> dict[str, Any]:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            asked_at = time.monotonic()
            has_more = self._ask_patiently(min(_LONGEST_QUESTION, max(0, deadline - asked_at)), deadline)
            record = self._record
            if record["state"] in (*FINAL, "unknown"):
                if has_more:
                    continue
                self._show(self._text.finish())
                return record
            if time.monotonic() >= deadline:
                raise GaveUp(f"Gave up waiting: {record['name']} is still {record['state']}.")
            if os.getppid() != self._parent:
                os._exit(1)  # Ansible was killed, and left this worker behind.
            self._show_status()
            if not has_more:
                interval = _SHORTEST_MODULE_INTERVAL if self._is_by_module else _SHORTEST_INTERVAL
                time.sleep(max(0, min(self._rest, deadline - time.monotonic()), asked_at + interval - time.monotonic()))

    def _show_status(self) -> None:
        record = self._record
        if has_points(record) and not self._cursor:
            self._report.progress(record["name"], record["counts"], record["message"])
            return
        is_quiet = record["state"] == "running" and self._cursor and not record["message"]
        state = ": ".join(filter(None, [record["state"], record["message"]]))
        self._report.status("" if is_quiet else f"{record['name']} is {state}")

    def _ask_patiently(self, patience: float, deadline: float) -> bool:
        deadline = min(deadline, time.monotonic() + patience + _RECONNECT_PATIENCE)
        while True:
            try:
                return self._ask(patience)
            except NoConnection as error:
                if time.monotonic() > deadline:
                    raise
                self._report.status(f"{error} Trying again; the job does not depend on this connection.")
                time.sleep(2)

    def _ask(self, patience: float) -> bool:
        """Take in the news, and say whether more is ready."""
        question = {"run_path": self._found["run_path"], "cursor": self._cursor, "seen": self._seen}
        question |= {"backend": self._remote.site["backend"], "patience": patience}
        if self._is_by_module:
            news = self._remote.call("job_info", {}, "news", **question)
        else:
            news = self._remote.ask_runtime(self._found["runtime_path"], "news", **question)
        self._record, self._seen, self._cursor = news["record"], news["seen"], news["cursor"]
        self._rest = news["rest"]
        for chunk in news["chunks"]:
            if "notice" in chunk:
                self._show(self._text.finish())
                self._report.notice(chunk["notice"])
            else:
                record = {**self._record, "hosts": chunk.get("hosts", self._record["hosts"])}
                self._show(self._text.feed(base64.b64decode(chunk["entries"]), record, chunk.get("label", "")))
        return bool(news["more"])

    def _show(self, text: str) -> None:
        if text:
            self._report.log(text)
