from __future__ import annotations

from typing import Any

from ..module_utils._job import fields
from ..module_utils._job.blocks import BLOCKS
from ..module_utils._job.errors import InvalidJob, JobError, NoSuchJob, Unreachable
from ..module_utils._job.options import CONTROL_OPTIONS
from ..module_utils._job.units import seconds
from ..plugin_utils._action import JobAction
from ..plugin_utils._jobfile.loading import LoadedJob
from ..plugin_utils._jobfile.overrides import with_settings
from ..plugin_utils._jobfile.project import with_project
from ..plugin_utils._launch import Launch
from ..plugin_utils._pipeline.board import Board
from ..plugin_utils._pipeline.queries import Queries
from ..plugin_utils._play import BYSTANDER
from ..plugin_utils._submission import Leg
from ..plugin_utils._survey import Survey, scope_of

_FIXED_BY_THE_STORED_RUN = (
    "name",
    "target",
    "workdir",
    "include",
    "singa.hostfile",
    "slurm.script",
    *(f"{name}.{key}" for name, block in BLOCKS.items() for key in block.files),
)


class ActionModule(JobAction):
    def act(self, given: dict[str, Any]) -> dict[str, Any]:
        options, me = self.checked(given, CONTROL_OPTIONS), self.play.me
        for option in (option for option in ("name", "older_than") if given.get(option) == ""):
            # As from a variable that is not set. It would count as absent, and far more would be removed.
            raise InvalidJob(f"{option}: is empty. Give it a value, or leave it out.")
        if "older_than" in options and options["operation"] != "remove":
            raise InvalidJob(f"older_than: goes with remove, not with {options['operation']}.")
        if "name" not in options:
            if "older_than" not in options:
                raise InvalidJob("name: is required. Only a removal with older_than can be about every job.")
            self.tolerates_silence = True
            return self._prune(options, None)
        survey, board = self.survey(), self.board()
        if board:
            return self._act_on_several(board, options)
        reader, holders = survey.holders() if survey else (None, self.play.hosts)
        if me not in holders:
            return dict(BYSTANDER)
        if options["operation"] == "retry":
            return self._retry(options, holders, survey)
        try:
            if "older_than" in options:
                return self._prune(options, [options["name"]], must_exist=me == reader)
            if survey and me not in survey.to_act_on(options["operation"]):
                return dict(BYSTANDER)
            reply = self._call(options, options["operation"], force=options["force"], purge=options["purge"])
        except NoSuchJob:
            if me == reader:
                raise
            return {"changed": False, "job": None}
        record = reply["records"][-1]
        result = {"changed": record["changed"], "job": record, **self._told([reply])}
        if result["changed"] and self.remote.task.diff:
            after = "cancelled" if options["operation"] == "cancel" else "absent"
            before = "active" if after == "cancelled" else record["state"]
            result["diff"] = {"before": f"{options['name']}: {before}\n", "after": f"{options['name']}: {after}\n"}
        return result

    def _call(self, options: dict[str, Any], operation: str, **request: Any) -> dict[str, Any]:
        public = {"operation": options["operation"]}
        survey, board = self.survey(), self.board()
        surveys = [board.surveys[name] for name in request["names"]] if board else [survey] if survey else []
        scope = scope_of(surveys, self.play)
        return self.remote.call("job_control", public, operation, name=options.get("name"), **scope, **request)

    def _told(self, replies: list[dict[str, Any]]) -> dict[str, Any]:
        """Report the replies, and return what a removal adds to the task's result."""
        self.report.records([record for reply in replies for record in reply["records"]], self.play.me)
        rows = [{"host": self.play.me, **row} for reply in replies for row in reply.get("disk", ())]
        if not rows:
            return {}
        shared = [row for row in rows if not row["name"]]  # Each reply has one, and the last knows what is left.
        rows = [*(row for row in rows if row["name"]), shared[-1]]
        rows[-1]["freed_bytes"] = sum(row["freed_bytes"] for row in shared)
        self.report.disk(rows)
        return {"disk": rows}

    def _prune(self, options: dict[str, Any], names: list[str] | None, must_exist: bool = False) -> dict[str, Any]:
        reply = self._call(
            options, "prune", names=names, older_than=seconds(options["older_than"]), purge=options["purge"]
        )
        records, rows = reply["records"], reply["disk"]
        if must_exist and not rows[:-1]:
            raise NoSuchJob(f'There is no job "{options["name"]}" on {self.play.me}.')
        result = {
            "changed": any(row["removed_runs"] or row["freed_bytes"] for row in rows),
            "job": records[0] if records and len(names or ()) == 1 else None,
            "jobs": records,
            **self._told([reply]),
        }
        if self.remote.task.diff:
            runs = [f"{row['name']}: run {number}\n" for row in rows for number in row["removed_runs"]]
            result["diff"] = {"before": "".join(runs), "after": ""}
        return result

    def _retry(self, options: dict[str, Any], holders: list[str], survey: Survey | None) -> dict[str, Any]:
        notes = self.play.notes
        if survey:
            holders = survey.members_of_latest()
            if self.play.me not in holders:
                return dict(BYSTANDER)
        if self.play.me == holders[0]:
            stored = notes.once("stored", lambda: self._call(options, "stored", run=options.get("run")))
        else:
            stored = notes.wait("stored", holders[0])
        job = _to_retry(stored, options, holders[0])
        members = stored["members"]
        for host in set(members) - set(holders):
            raise Unreachable(f"The job also ran on {host}, which did not answer or is not in this target.")
        pool = [host for host in holders if host in members] or holders
        launch = Launch(self.remote, self.play, self.report, job, Leg(stored["record"]["target"], pool))
        return launch.run(again=False, wait=options["wait"])

    def _act_on_several(self, board: Board, options: dict[str, Any]) -> dict[str, Any]:
        queries, me = Queries(self.remote, self.play, self.report, board, options), self.play.me
        if "older_than" in options:
            return self._prune(options, queries.held_here())
        if options["operation"] != "retry":
            replies = queries.control()
            records = [record for reply in replies for record in reply["records"]]
            return {"changed": any(record["changed"] for record in records), "jobs": records, **self._told(replies)}
        try:
            stored = {name: _to_retry(reply, options, me) for name, reply in queries.stored().items()}
            board.notes.put(f"stored {me}", stored)
        except JobError as error:  # Or the other hosts would take its jobs for new ones.
            board.put_error(error)
        return {"changed": False, "is_to_launch": True}


def _to_retry(stored: dict[str, Any], options: dict[str, Any], host: str) -> LoadedJob:
    changed, paths = with_settings(stored["spec"], options.get("set", []))
    read_at_submit = {key: changed.pop(key) for key in stored["spec"] if key.startswith("_")}
    for key in {".".join(map(str, path)) for path in paths}.intersection(_FIXED_BY_THE_STORED_RUN):
        raise InvalidJob(f"--set {key}: a retry cannot change this. Run the job file instead.")
    spec = {**fields.parse(changed), **read_at_submit}
    kept = {"snapshot": stored["snapshot"], "host": host}
    return with_project({"spec": spec, "folder": "", "file": None, "stored": kept})
