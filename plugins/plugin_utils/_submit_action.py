"""The base of the action plugins that take a job as their options."""

from __future__ import annotations

from typing import Any

from ..module_utils._job.errors import InvalidJob
from ..module_utils._job.options import JOB_OPTIONS, SUBMIT_OPTIONS
from ._action import JobAction
from ._jobfile import loading
from ._jobfile.project import with_project
from ._launch import Launch
from ._submission import Leg


class SubmitAction(JobAction):
    def act(self, given: dict[str, Any]) -> dict[str, Any]:
        options = self.checked(given, JOB_OPTIONS)
        fields = {key: value for key, value in options.items() if key not in SUBMIT_OPTIONS}
        # Every fork has templated the options for its own host, and the gang must agree on one job.
        job = self.play.notes.once("job", lambda: with_project(loading.from_mapping(fields, self.remote.base_folder)))
        if job["spec"]["name"] != options["name"]:
            raise InvalidJob(
                "name: it differs between the play's hosts, which run one job together. "
                "For a job each, add delegate_to: '{{ inventory_hostname }}'."
            )
        target = job["spec"].get("target")
        if isinstance(target, list):
            raise InvalidJob("target: a module serves one back end. For a fall-back list, use the role job.")
        launch = Launch(self.remote, self.play, self.report, job, Leg(target, self.play.pool(target)))
        return launch.run(options["again"], options["wait"])
