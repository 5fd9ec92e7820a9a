from __future__ import annotations

import contextlib
from typing import Any

from ..module_utils._job.errors import InvalidJob, NoSuchJob, Unreachable
from ..module_utils._job.options import INFO_OPTIONS
from ..module_utils._job.units import seconds
from ..plugin_utils._action import JobAction
from ..plugin_utils._fetch import Fetch
from ..plugin_utils._following import Feed, Following
from ..plugin_utils._pipeline.board import Board
from ..plugin_utils._pipeline.queries import Queries
from ..plugin_utils._play import BYSTANDER
from ..plugin_utils._points import chosen
from ..plugin_utils._survey import scope_of


class ActionModule(JobAction):
    def act(self, given: dict[str, Any]) -> dict[str, Any]:
        options, me = self.checked(given, INFO_OPTIONS), self.play.me
        if "name" not in options:
            self.tolerates_silence = True
            records = self.remote.call("job_info", {}, "all_jobs")["records"]
            self.report.records(records, me)
            return {"changed": False, "jobs": records}
        survey, board = self.survey(), self.board()
        if board:
            return self._read_several(board, options)
        reader, holders = survey.holders() if survey else (me, self.play.hosts)
        if survey and "run" not in options:
            holders = survey.members_of_latest()  # The others have the outputs of earlier runs.
        if me != reader and not (me in holders and "dest" in options):
            return dict(BYSTANDER)
        try:
            records = self._read(options, strict=survey is not None) if me == reader else []
            changed = "dest" in options and self._fetch(options, holders)
        except NoSuchJob:
            if survey and me == reader:
                raise
            return {"changed": False, "job": None, "jobs": []}
        if records and "point" in options:
            records[-1] = _narrowed(records[-1], options["point"])
        self.report.records(records, me)
        return {"changed": changed, "job": records[-1] if records else None, "jobs": records}

    def _read_several(self, board: Board, options: dict[str, Any]) -> dict[str, Any]:
        queries, changed = Queries(self.remote, self.play, self.report, board, options), False
        records = queries.read()
        for name, holders in queries.to_fetch().items() if "dest" in options else ():
            with contextlib.suppress(NoSuchJob):
                changed |= self._fetch(
                    {**options, "name": name, "outputs": board.jobs[name]["spec"]["outputs"]}, holders
                )
        self.report.records(records, self.play.me)
        return {"changed": changed, "jobs": records}

    def _read(self, options: dict[str, Any], strict: bool) -> list[dict[str, Any]]:
        follows = options["wait"] or options["logs"]
        asked = {key: options.get(key) for key in ("name", "run", "timelines")}
        found = self.remote.call("job_info", {}, "one_job", **asked, **self._scope(options), needs_runtime=follows)
        record = found["record"]
        if not follows:
            return [*found["ahead"], record]
        feed = Feed(self.report, found)
        following = Following(self.remote, self.report, [feed])
        if options["logs"] and self._has_log(record, options, strict):
            points = chosen(record, options["point"]) if "point" in options else None
            attempt = options.get("attempt", record["attempt"])
            feed.show_log(attempt, options.get("rank"), "attempt" in options, points)
        if not options["wait"]:
            return following.catch_up()
        return following.until_end(seconds(options["timeout"]) if "timeout" in options else None)

    def _scope(self, options: dict[str, Any]) -> dict[str, Any]:
        board = self.board()
        survey = board.surveys[options["name"]] if board else self.survey()
        return scope_of([survey] if survey else [], self.play)

    def _has_log(self, record: dict[str, Any], options: dict[str, Any], strict: bool) -> bool:
        if record["nodes"] is None:
            raise Unreachable(record["message"])
        if options.get("attempt", 1) > record["attempt"]:
            raise InvalidJob(
                f"Run {record['run_number']} has no attempt {options['attempt']}; its last is {record['attempt']}."
            )
        if options.get("rank", 0) >= record["world_size"]:
            raise InvalidJob(f"There is no rank {options['rank']}; the last is {record['world_size'] - 1}.")
        is_here: bool = record["log_host"] in (None, self.play.me)
        if strict and not is_here:
            raise Unreachable(f"The log is on {record['log_host']}, which did not answer or is not in this target.")
        return is_here

    def _fetch(self, options: dict[str, Any], holders: list[str]) -> bool:
        return Fetch(self.remote, self.play, self.report, {**options, "scope": self._scope(options)}, holders).run()


def _narrowed(record: dict[str, Any], wanted: Any) -> dict[str, Any]:
    return {**record, "points": [record["points"][place] for place in chosen(record, wanted)]}
