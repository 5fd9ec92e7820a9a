from __future__ import annotations

from typing import Any

from ..module_utils._job.errors import NoSuchJob
from ..module_utils._job.types import Record
from ..plugin_utils._engine import reading
from ..plugin_utils._engine.fetching import Fetch
from ..plugin_utils._engine.looking import Search, Subject
from ..plugin_utils._engine.options import InfoOptions, info_options
from ..plugin_utils._engine.play import Call, Result
from ..plugin_utils._transport.task import EngineAction, TaskResult


class ActionModule(EngineAction):
    """Each host answers for itself."""

    def act(self, given: dict[str, Any]) -> TaskResult:
        options, call = info_options(given, self.play.folder), self.call_for_me()
        if "name" not in options:
            return self.task_result(reading.list_jobs(call))
        reader = reading.Reading(call, [Subject(options["name"], None)], options)
        try:
            result = Result(reader.read(needs_log=False)[self.play.me])
        except NoSuchJob:
            return self.task_result(Result([]))
        if "dest" in options:
            result.changed = self._fetch(call, reader.searches[0], result.records[-1], options)
        self.report.records(result.records, self.play.me)
        log = {"log": self.report.log_end, "log_truncated": self.report.is_log_cut} if options["logs"] else {}
        return {**self.task_result(result), **log}

    def _fetch(self, call: Call, search: Search, record: Record, options: InfoOptions) -> bool:
        """One member of a gang fetches for all, since their files have to be compared."""
        me, hosts = self.play.me, list(self.play.taking_part())
        members = [host for host in (record["log_host"], *record["hosts"]) if host in hosts]
        if record["log_host"] and me in members and me != members[0]:
            return False
        best = record if "best" in options else None
        return Fetch(call, search, options, options.get("outputs"), best).run(me, hosts)
