"""The task of a round that follows the runs, until all have ended or another job can be submitted."""

from __future__ import annotations

from ...module_utils._job.errors import JobError, error_of_kind
from ...module_utils._job.states import FINAL
from .._following import Feed, Following
from .._play import Play
from .._remote import Remote
from .._report import Report
from .._submission import withdraw
from .board import Board

# How soon a host's fork notices that another's has news.
_SHORT_QUESTION = 3.0


class Watching:
    def __init__(self, remote: Remote, play: Play, report: Report, board: Board) -> None:
        self._remote = remote
        self._play = play
        self._report = report
        self._board = board
        self._plan = board.plan

    def run(self, wait: bool) -> None:
        try:
            self._take_back_incomplete_gangs()
            is_behind = not all(map(self._board.has_step, self._plan["orders"]))
            if wait and not self._remote.task.check_mode and not is_behind and not self._is_due():
                self._follow()
        except JobError as error:
            self._board.put_error(error)

    def _take_back_incomplete_gangs(self) -> None:
        board = self._board
        failures = {name: error for errors in board.of_all_hosts("unjoined") for name, error in errors.items()}
        for name, failure in failures.items():
            step = board.step(name)
            if step["leader"] != self._play.me:
                continue
            is_new = step["ticket"]["action"] != "attach"
            # A predecessor that fails at once ends the run before its members have come.
            if not is_new or withdraw(self._remote, step["ticket"], failure["message"])["reason"] != "dependency":
                board.put_error(error_of_kind(**failure), name)
                step["ticket"]["record"]["state"] = "cancelled" if is_new else step["ticket"]["record"]["state"]
                board.put_step(name, step)

    def _is_due(self) -> bool:
        is_free = any(all(map(self._board.has_ended, names)) for names in self._plan["waiting"].values())
        return is_free or bool(self._board.errors())

    def _follow(self) -> None:
        board, waiting = self._board, self._plan["waiting"]
        steps = {name: board.step(name) for name in board.graph if board.has_step(name)}
        leaders = {step["leader"] for step in steps.values()}
        if waiting and len(leaders) > self._play.forks:  # Any other job would keep a fork from one that matters.
            steps = {name: steps[name] for names in waiting.values() for name in names}
        feeds, awaited = {}, {name for names in waiting.values() for name in names}
        # Only so many runs are asked about at a time.
        for name, step in sorted(steps.items(), key=lambda pair: pair[0] not in awaited):
            record = step["ticket"]["record"]
            if step["leader"] == self._play.me and (record["changed"] or record["state"] not in FINAL or step["feed"]):
                feeds[name] = Feed(self._report, step["ticket"], label=name)
                if step["feed"]:
                    feeds[name].resume(step["feed"])
                else:
                    feeds[name].show_log_of_launch(self._play.me, board.jobs[name]["spec"])

        def keep(feed: Feed) -> None:
            step = steps[feed.label]
            record = {**feed.record, "changed": step["ticket"]["record"]["changed"]}
            board.put_step(feed.label, {**step, "ticket": {**step["ticket"], "record": record}, "feed": feed.place})

        def end(feed: Feed) -> None:
            keep(feed)
            self._report.ended(feed.record)

        following = Following(self._remote, self._report, list(feeds.values()))
        try:
            following.until(
                self._is_due, on_end=end, patience=_SHORT_QUESTION if waiting and len(leaders) > 1 else None
            )
        finally:
            for feed in following.open_feeds():
                keep(feed)
