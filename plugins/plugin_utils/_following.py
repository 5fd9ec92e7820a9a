"""Following runs on one host: their state, and their logs."""

from __future__ import annotations

import base64
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from ..module_utils._job.errors import GaveUp
from ..module_utils._job.matrix import is_sweep
from ..module_utils._job.states import FINAL
from ..module_utils._runtime.main import FOLLOWED_HERE
from . import _tail
from ._log_text import LogText
from ._points import has_points
from ._remote import NoConnection, Remote
from ._report import Report

_SHORTEST_INTERVAL = 0.5
_SHORTEST_MODULE_INTERVAL = 1.0
_LONGEST_QUESTION = 10.0
_LONGEST_FLOW = 20.0
_LONGEST_LULL = 4.0
_RECONNECT_TIMEOUT = 120
# A question travels in one argument. Further runs get their turn as these end.
_MOST_RUNS_ASKED = 200


class Feed:
    """What has been seen of one run. Among several, each line of its log begins with its label."""

    def __init__(self, report: Report, found: dict[str, Any], label: str = "") -> None:
        self.found = found
        self.label = label
        self.record: dict[str, Any] = found["record"]
        self.cursor: dict[str, Any] | None = None
        self.is_over = False
        self.flow: dict[str, str] | None = None  # Where its log can be read on, while that flows.
        self._seen: list[Any] | None = None
        self._report = report
        self._text = LogText()

    def show_log(
        self, attempt: int, rank: int | None = None, only_this_attempt: bool = False, points: list[int] | None = None
    ) -> None:
        self._text = LogText(rank)
        # Points have made different numbers of attempts, so each is shown whole.
        first = 1 if has_points(self.record) and not only_this_attempt else attempt
        self.cursor = {"part": 0, "attempt": first, "offset": 0, "keeps_to_attempt": only_this_attempt, "waits": True}
        self.cursor["only"] = points

    def show_log_of_launch(self, host: str, spec: dict[str, Any]) -> None:
        record = self.record
        if is_sweep(spec):
            return  # Its progress is shown instead.
        if record["log_host"] in (None, host):
            self.show_log(1 if record["changed"] else record["attempt"])
        else:
            self._report.notice(f"The log gathers on {record['log_host']}; `jobyard logs` shows it.")

    @property
    def place(self) -> dict[str, Any]:
        """All that a later task needs to go on from here."""
        return {"cursor": self.cursor, "is_over": self.is_over}

    def resume(self, place: dict[str, Any]) -> None:
        self.cursor, self.is_over = place["cursor"], place["is_over"]

    def question(self) -> dict[str, Any]:
        return {"run_path": self.found["run_path"], "cursor": self.cursor, "seen": self._seen}

    def take(self, news: dict[str, Any]) -> None:
        self.record, self._seen, self.cursor = news["record"], news["seen"], news["cursor"]
        self.flow = news["flow"]
        self.is_over = self.record["state"] in (*FINAL, "unknown") and not news["more"]
        for chunk in news["chunks"]:
            if "notice" in chunk:
                self.end_line()
                self._report.notice(f"{self.label}: {chunk['notice']}" if self.label else chunk["notice"])
            else:
                self.show_entries(base64.b64decode(chunk["entries"]), chunk)
        if self.is_over:
            self.end_line()

    def show_entries(self, entries: bytes, about: dict[str, Any]) -> None:
        record = {**self.record, "hosts": about.get("hosts", self.record["hosts"])}
        label = " ".join(filter(None, [self.label, about.get("label")]))
        self._show(self._text.feed(entries, record, label), bool(self.label))

    def end_line(self) -> None:
        self._show(self._text.finish())

    def _show(self, text: str, is_among_others: bool = False) -> None:
        if text:
            self._report.log(text + self._text.finish() if is_among_others else text)


class Following:
    def __init__(self, remote: Remote, report: Report, feeds: list[Feed]) -> None:
        self._remote = remote
        self._report = report
        self._feeds = feeds
        self._rest = 0.0
        self._heard_at = 0.0
        self._is_by_module = remote.site["backend"] not in FOLLOWED_HERE

    def open_feeds(self) -> list[Feed]:
        return [feed for feed in self._feeds if not feed.is_over]

    def catch_up(self) -> list[dict[str, Any]]:
        for cursor in filter(None, (feed.cursor for feed in self._feeds)):
            cursor["waits"] = False
        left = self._feeds
        while left:
            answers = self._ask(left[:_MOST_RUNS_ASKED], patience=0)
            left = [feed for feed in left if feed not in answers or answers[feed]]
        for feed in self._feeds:
            feed.end_line()
        return [feed.record for feed in self._feeds]

    def until_end(self, timeout: float | None = None) -> list[dict[str, Any]]:
        self.until(lambda: False, timeout=timeout)
        return [feed.record for feed in self._feeds]

    def until(
        self,
        is_enough: Callable[[], bool],
        on_end: Callable[[Feed], None] = lambda _: None,
        patience: float | None = None,
        timeout: float | None = None,
    ) -> None:
        """Follow until all have ended, or it is enough. That is asked at least every `patience` seconds."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while self.open_feeds():
            asked_at = time.monotonic()
            answers = self._ask_patiently(min(patience or _LONGEST_QUESTION, max(0, deadline - asked_at)), deadline)
            for feed in (feed for feed in answers if feed.is_over):
                on_end(feed)
            if not self.open_feeds() or is_enough():
                return
            active = [feed.record for feed in self.open_feeds() if feed.record["state"] not in (*FINAL, "unknown")]
            if active and time.monotonic() >= deadline:
                raise GaveUp(f"Gave up waiting: {active[0]['name']} is still {active[0]['state']}.")
            if active:
                self._show_status()
            if not any(answers.values()):
                interval = _SHORTEST_MODULE_INTERVAL if self._is_by_module else _SHORTEST_INTERVAL
                time.sleep(max(0, min(self._rest, deadline - time.monotonic()), asked_at + interval - time.monotonic()))

    def _show_status(self) -> None:
        feeds = self.open_feeds()
        busy = [feed for feed in feeds if feed.record["state"] == "running"] or feeds
        record, cursor = busy[0].record, busy[0].cursor
        if busy[1:] and feeds[2:]:
            tally = Counter(feed.record["state"] for feed in self._feeds)
            self._report.progress(self._remote.host, {"pending": 0, "running": 0, **tally}, "")
        elif has_points(record) and not cursor:
            self._report.progress(record["name"], record["counts"], record["message"])
        else:
            is_quiet = record["state"] == "running" and cursor and not record["message"]
            state = ": ".join(filter(None, [record["state"], record["message"]]))
            self._report.status("" if is_quiet else f"{record['name']} is {state}")

    def _ask_patiently(self, patience: float, deadline: float) -> dict[Feed, bool]:
        deadline = min(deadline, time.monotonic() + patience + _RECONNECT_TIMEOUT)
        while True:
            try:
                feeds = self.open_feeds()[:_MOST_RUNS_ASKED]
                began = time.monotonic()
                return self._read_on(feeds, patience) or self._ask(feeds, max(0, patience + began - time.monotonic()))
            except NoConnection as error:
                if time.monotonic() > deadline:
                    raise
                self._report.status(f"{error} Trying again; the job does not depend on this connection.")
                time.sleep(2)

    def _read_on(self, feeds: list[Feed], patience: float) -> dict[Feed, bool]:
        """Take in only the log, if that flows. The state is asked for when it stops, and now and then."""
        feed, is_due = feeds[0], time.monotonic() - self._heard_at > _LONGEST_FLOW
        if feeds[1:] or not feed.flow or not feed.cursor or self._is_by_module or is_due:
            return {}
        entries = _tail.tail(self._remote, feed.flow, feed.cursor["offset"], min(patience, _LONGEST_LULL))
        feed.cursor["offset"] += len(entries)
        feed.show_entries(entries, {})
        # The runtime is better at a flood.
        return {feed: False} if 0 < len(entries) < _tail.MOST_BYTES // 2 else {}

    def _ask(self, feeds: list[Feed], patience: float) -> dict[Feed, bool]:
        """Take in the news. Returns the feeds that had any, each with whether more is ready."""
        question = {"runs": [feed.question() for feed in feeds], "patience": patience}
        if self._is_by_module:
            reply = self._remote.call("job_info", {}, "news", **question)
        else:
            backend = self._remote.site["backend"]
            reply = self._remote.ask_runtime(feeds[0].found, "news", backend=backend, **question)
        self._rest, self._heard_at = reply["rest"], time.monotonic()
        for place, news in reply["news"]:
            feeds[place].take(news)
        return {feeds[place]: news["more"] for place, news in reply["news"]}
