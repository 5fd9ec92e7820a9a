"""Private: the tasks of `jobyard doctor`. A host that fails a check stays in the play, to report it at the end."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..module_utils._job.kinds import DURATION, Field
from ..module_utils._job.units import seconds
from ..plugin_utils._action import JobAction
from ..plugin_utils._doctor.visit import Visit
from ..plugin_utils._notes import Notes

_OPTIONS = {"timeout": Field(DURATION, "Run a job, which has this long to start.")}


class ActionModule(JobAction):
    def act(self, given: dict[str, Any]) -> dict[str, Any]:
        notes = Notes(Path(given["notes"])) if "notes" in given else self.play.notes
        timeout = self.checked({"timeout": given.get("timeout")}, _OPTIONS).get("timeout")
        visit = Visit(self.remote, self.play, notes)
        if given["step"] == "examine":
            visit.examine(is_group=bool(given.get("target")))
        elif given["step"] == "reach":
            visit.reach()
        else:
            findings = visit.conclude()
            if timeout is not None:
                findings = [*findings, visit.run_job(seconds(timeout))]
            unchecked = set(self.remote.task_vars["groups"]["all"]) - set(self.play.hosts)
            self.report.findings(findings, self.play.me, len(unchecked))
        return {"changed": False, "notes": str(notes.folder)}
