"""Reading and controlling the jobs of a file of several, with one module call on each host."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import Any

from ...module_utils._job.errors import InvalidJob, NoSuchJob, error_of_kind
from ...module_utils._job.units import seconds
from .._following import Feed, Following
from .._play import Play
from .._points import has_points
from .._remote import Remote
from .._report import Report
from .._survey import Survey, scope_of
from .board import Board
from .planning import about

_ABOUT_ONE_JOB = ("run", "attempt", "rank", "point")


class Queries:
    """A job that has not been submitted yet is left out."""

    def __init__(self, remote: Remote, play: Play, report: Report, board: Board, options: dict[str, Any]) -> None:
        for option in (option for option in _ABOUT_ONE_JOB if option in options):
            raise InvalidJob(f"{option}: it is about one job, and the file holds {len(board.jobs)}. Give a job's name.")
        self._remote = remote
        self._play = play
        self._report = report
        self._board = board
        self._options = options

    def read(self) -> list[dict[str, Any]]:
        options = self._options
        follows = options["wait"] or options["logs"]
        names = self._here(lambda survey: [survey.holders()[0]])
        found = self._call("job_info", {}, "one_job", names, needs_runtime=follows)
        if not follows:
            return [record for each in found.values() for record in (*each["ahead"], each["record"])]
        feeds = [Feed(self._report, each, label=name) for name, each in found.items()]
        for feed in feeds if options["logs"] else []:
            # A sweep's points are shown one after another, which would lag far behind the other jobs.
            if feed.record["log_host"] in (None, self._play.me) and not (options["wait"] and has_points(feed.record)):
                feed.show_log(feed.record["attempt"])
        following = Following(self._remote, self._report, feeds)
        if not options["wait"]:
            return following.catch_up()
        # Hosts that wait for a fork have no more time than the first.
        spent = time.time() - self._play.notes.once("began", time.time)
        return following.until_end(max(0, seconds(options["timeout"]) - spent) if "timeout" in options else None)

    def to_fetch(self) -> dict[str, list[str]]:
        """The jobs that have outputs and a part on this host, each with all the hosts that have one."""
        names = [name for name in self._here(Survey.members_of_latest) if self._board.jobs[name]["spec"].get("outputs")]
        if not any(job["spec"].get("outputs") for job in self._board.jobs.values()):
            raise InvalidJob("None of the file's jobs has outputs. Add them, and fetch again.")
        return {name: self._board.surveys[name].members_of_latest() for name in names}

    def control(self) -> list[dict[str, Any]]:
        """Each job's reply. Successors go first, or the end of their predecessors would fail them."""
        options = self._options
        public = {key: options[key] for key in ("name", "operation")}
        how = {key: options[key] for key in ("force", "purge")}
        names = self._here(lambda survey: survey.to_act_on(options["operation"]))
        return list(self._call("job_control", public, options["operation"], names[::-1], **how).values())

    def held_here(self) -> list[str]:
        return self._here(lambda survey: survey.holders()[1])

    def stored(self) -> dict[str, dict[str, Any]]:
        public = {key: self._options[key] for key in ("name", "operation")}
        return self._call("job_control", public, "stored", self._here(lambda survey: [survey.holders()[0]]))

    def _here(self, hosts_of: Callable[[Survey], list[str]]) -> list[str]:
        names = []
        for name in self._board.graph:
            with contextlib.suppress(NoSuchJob):
                names += [name] if self._play.me in hosts_of(self._board.surveys[name]) else []
        return names

    def _call(
        self, module: str, public: dict[str, Any], operation: str, names: list[str], **request: Any
    ) -> dict[str, dict[str, Any]]:
        each = {name: {"name": name, **scope_of([self._board.surveys[name]], self._play)} for name in names}
        replies = self._remote.call_each(module, public, operation, each, **request) if names else {}
        for name, reply in replies.items():
            if "error" in reply and reply["error"]["kind"] != NoSuchJob.kind:
                with about(name):
                    raise error_of_kind(**reply["error"])
        return {name: reply for name, reply in replies.items() if "error" not in reply}
