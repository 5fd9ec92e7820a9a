"""Following runs on any number of hosts: their state, and their logs."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple

from ...module_utils._job.errors import GaveUp, LoginRefused, NoConnection
from ...module_utils._job.messages import (
    FOLLOW,
    Cursor,
    FollowedRun,
    FollowReply,
    FollowRequest,
    LogChunk,
    Tail,
    Update,
)
from ...module_utils._job.states import FINAL
from ...module_utils._job.typed import known
from ...module_utils._job.types import Record
from .host import Host
from .log_text import LogText
from .points import has_points
from .report import Report
from .threads import in_background

# A question waits on its host until there is something to tell, but no longer than this.
_LONGEST_WAIT = 10.0
# What a host gets for its answer once the caller's time is up.
GRACE = 5.0
# A host may be alive and still never answer, as when its file server hangs.
_LONGEST_ANSWER = 600.0
_SHORTEST_INTERVAL = 0.5
_RECONNECT_INTERVAL = 2.0
_RECONNECT_TIMEOUT = 120.0
# A rank may have been silent for long, and a progress bar is one line however long it grows.
_SEARCHED_BYTES, _SEARCHED_BYTES_PER_LINE = 8 << 20, 1 << 10
_ON_ATTACHING = Tail(lines=100, rank=None, most_bytes=1 << 18, is_asked_for=False)
_OVER = (*FINAL, "unknown")


class Feed:
    """What has been seen of one run. Among several, each line of its log begins with its label."""

    def __init__(self, report: Report, host: Host, record: Record, run_path: str, label: str = "") -> None:
        self.host = host
        self.record = record
        self.cursor: Cursor | None = None  # How far its log has been read, if that is shown.
        self.standing = ""
        self.has_more = False
        self.is_over = False
        self._report = report
        self._run_path = run_path
        self._label = label
        self._seen: list[object] | None = None
        self._text = LogText()

    def show_log(
        self, attempt: int, rank: int | None = None, only_this_attempt: bool = False, points: list[int] | None = None
    ) -> None:
        self._text = LogText(rank)
        # Points have made different numbers of attempts, so each is shown whole.
        first = 1 if has_points(self.record) and not only_this_attempt else attempt
        self.cursor = {"part": 0, "attempt": first, "offset": 0, "keeps_to_attempt": only_this_attempt, "only": points}

    def start_at_tail(self, lines: int, rank: int | None) -> None:
        most_bytes = _SEARCHED_BYTES + lines * _SEARCHED_BYTES_PER_LINE
        known(self.cursor)["tail"] = Tail(lines=lines, rank=rank, most_bytes=most_bytes, is_asked_for=True)

    def attach(self, rank: int | None = None) -> None:
        """Someone who watches wants to see what the run does now. A pipe or a program gets all of the log."""
        cursor = known(self.cursor)
        is_one_log = len(cursor["only"] or self.record["points"]) == 1 or not has_points(self.record)
        if self._report.log_is_on_terminal and self.record["state"] == "running" and is_one_log:
            cursor["tail"] = {**_ON_ATTACHING, "rank": rank}

    def question(self) -> FollowedRun:
        return {"run_path": self._run_path, "cursor": self.cursor, "seen": self._seen}

    def take(self, update: Update, is_waiting: bool) -> None:
        self.record, self._seen, self.cursor = update["record"], update["seen"], update["cursor"]
        self.has_more, self.standing = update["has_more"], update["standing"]
        self.is_over = not self.has_more and (self.record["state"] in _OVER or not is_waiting)

    def show(self, chunks: list[LogChunk]) -> None:
        for chunk in chunks:
            if "notice" in chunk:
                self._write(self._text.finish())
                self._report.notice(f"{self._label}: {chunk['notice']}" if self._label else chunk["notice"])
                continue
            record: Record = {**self.record, "hosts": chunk.get("hosts", self.record["hosts"])}
            label = " ".join(filter(None, [self._label, chunk.get("label")]))
            self._write(self._text.feed(chunk["entries"], record, label))
            if self._label:  # Another job's line may come next.
                self._write(self._text.finish())
        if self.is_over:
            self._write(self._text.finish())

    def _write(self, text: str) -> None:
        if text:
            self._report.log(text)


class _Question(NamedTuple):
    feeds: list[Feed]  # All of one host.
    asked_at: float
    failing_since: float | None


class Following:
    """Each feed that is not over is part of one open question. Answers are taken in by the caller's thread."""

    def __init__(self, report: Report, is_waiting: bool = True, deadline: float = math.inf) -> None:
        """Unless it is waiting, a feed is over when the log so far has been read."""
        self._report = report
        self._is_waiting = is_waiting
        self._deadline = deadline
        self._feeds: list[Feed] = []
        self._unasked: dict[Host, list[Feed]] = defaultdict(list)
        self._questions: dict[Future[FollowReply], _Question] = {}

    def add(self, feed: Feed) -> None:
        self._feeds.append(feed)
        self._unasked[feed.host].append(feed)

    def until_all_end(self) -> None:
        while self.until_any_ends():
            pass

    def until_any_ends(self) -> list[Feed]:
        """Returns those that have just ended, and none if all had ended before."""
        while self._unasked:
            self._ask(self._unasked.popitem()[1], time.monotonic())
        ended: list[Feed] = []
        while self._questions and not ended:
            self._report.check()
            for answer in wait(self._questions, return_when=FIRST_COMPLETED).done:
                ended += self._take(self._questions.pop(answer), answer)
        return ended

    def _ask(self, feeds: list[Feed], at: float, failing_since: float | None = None) -> None:
        at = max(time.monotonic(), min(at, self._deadline))
        runs = [feed.question() for feed in feeds]

        def ask() -> FollowReply:
            time.sleep(max(0, at - time.monotonic()))
            timeout = min(_LONGEST_WAIT, max(0, self._deadline - at)) if self._is_waiting else 0
            deadline = min(max(at, self._deadline) + GRACE, at + _LONGEST_ANSWER)
            return feeds[0].host.ask(
                FOLLOW, FollowRequest(runs=runs, timeout=timeout, is_waiting=self._is_waiting), deadline
            )

        self._questions[in_background(ask)] = _Question(feeds, at, failing_since)

    def _take(self, question: _Question, answer: Future[FollowReply]) -> list[Feed]:
        try:
            reply = answer.result()
        except NoConnection as error:
            self._reconnect(question, error)
            return []
        updates = [(question.feeds[position], update) for position, update in reply["updates"]]
        has_new_state = any(feed.record["state"] != update["record"]["state"] for feed, update in updates)
        for feed, update in updates:
            feed.take(update, self._is_waiting)
        left = [feed for feed in question.feeds if not feed.is_over]
        if any(feed.has_more for feed in left):  # The host reads on while this is being shown.
            self._ask(left, time.monotonic())
        elif left:
            interval = 0 if has_new_state or not self._is_waiting else _SHORTEST_INTERVAL
            self._ask(left, max(time.monotonic() + reply["rest"], question.asked_at + interval))
        for feed, update in updates:
            feed.show(update["chunks"])
        active = [feed.record for feed in left if feed.record["state"] not in _OVER]
        if active and time.monotonic() >= self._deadline:
            raise GaveUp(f"Gave up waiting: {active[0]['name']} is still {active[0]['state']}.")
        if active and self._is_waiting:
            self._show_status()
        return [feed for feed, _ in updates if feed.is_over]

    def _reconnect(self, question: _Question, error: NoConnection) -> None:
        now = time.monotonic()
        since = question.failing_since or now
        # A site may ban an address after a few refused logins.
        if isinstance(error, LoginRefused) or not self._is_waiting:
            raise error
        if now > min(self._deadline, since + _RECONNECT_TIMEOUT):
            raise error
        self._report.status(f"{error} Trying again; the job does not depend on this connection.")
        self._ask(question.feeds, now + _RECONNECT_INTERVAL, since)

    def _show_status(self) -> None:
        feeds = [feed for feed in self._feeds if not feed.is_over]
        shown = [feed for feed in feeds if feed.record["state"] == "running"] or feeds
        record, has_log = shown[0].record, shown[0].cursor is not None
        if len(shown) > 1 and len(feeds) > 2:
            tally = Counter(feed.record["state"] for feed in self._feeds)
            hosts = ", ".join(dict.fromkeys(feed.host.name for feed in self._feeds))
            self._report.progress(hosts, {"pending": 0, "running": 0, **tally}, "")
        elif has_points(record) and not has_log:
            message = "; ".join(filter(None, [record["message"], shown[0].standing]))
            self._report.progress(record["name"], record["counts"], message)
        elif record["state"] == "running" and has_log and not record["message"]:
            self._report.status("")
        else:
            self._report.status(f"{record['name']} is " + ": ".join(filter(None, [record["state"], record["message"]])))
