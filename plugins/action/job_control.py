from __future__ import annotations

from typing import Any

from ..module_utils._job import fields
from ..module_utils._job.blocks import BLOCKS
from ..module_utils._job.errors import InvalidJob, JobError, NoSuchJob, Unreachable
from ..module_utils._job.options import CONTROL_OPTIONS
from ..plugin_utils._action import JobAction
from ..plugin_utils._job_file import Job, with_settings
from ..plugin_utils._launch import Launch
from ..plugin_utils._pipeline.board import Board
from ..plugin_utils._pipeline.queries import Queries
from ..plugin_utils._play import BYSTANDER
from ..plugin_utils._submission import Leg
from ..plugin_utils._survey import Survey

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
        survey, board = self.survey(), self.board()
        if board:
            return self._act_on_several(board, options)
        reader, holders = survey.holders() if survey else (None, self.play.hosts)
        if me not in holders:
            return dict(BYSTANDER)
        if options["operation"] == "retry":
            return self._retry(options, holders, survey)
        try:
            records = self._call(options, options["operation"], force=options["force"], purge=options["purge"])[
                "records"
            ]
        except NoSuchJob:
            if me == reader:
                raise
            return {"changed": False, "job": None}
        self.report.records(records, me)
        result = {"changed": records[-1]["changed"], "job": records[-1]}
        if result["changed"] and self.remote.task.diff:
            after = "cancelled" if options["operation"] == "cancel" else "absent"
            before = "active" if after == "cancelled" else records[-1]["state"]
            result["diff"] = {"before": f"{options['name']}: {before}\n", "after": f"{options['name']}: {after}\n"}
        return result

    def _call(self, options: dict[str, Any], operation: str, **request: Any) -> dict[str, Any]:
        public = {"name": options["name"], "operation": options["operation"]}
        return self.remote.call("job_control", public, operation, name=options["name"], **request)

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
        if options["operation"] != "retry":
            records = queries.control()
            self.report.records(records, me)
            return {"changed": any(record["changed"] for record in records), "jobs": records}
        try:
            stored = {name: _to_retry(reply, options, me) for name, reply in queries.stored().items()}
            board.notes.put(f"stored {me}", stored)
        except JobError as error:  # Or the other hosts would take its jobs for new ones.
            board.put_error(error)
        return {"changed": False, "is_to_launch": True}


def _to_retry(stored: dict[str, Any], options: dict[str, Any], host: str) -> Job:
    changed, paths = with_settings(stored["spec"], options.get("set", []))
    read_at_submit = {key: changed.pop(key) for key in stored["spec"] if key.startswith("_")}
    for key in {".".join(map(str, path)) for path in paths}.intersection(_FIXED_BY_THE_STORED_RUN):
        raise InvalidJob(f"--set {key}: a retry cannot change this. Run the job file instead.")
    spec = {**fields.parse(changed), **read_at_submit}
    return {"spec": spec, "folder": "", "file": None, "stored": {"snapshot": stored["snapshot"], "host": host}}
