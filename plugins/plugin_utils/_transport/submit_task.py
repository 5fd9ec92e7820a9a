"""The base of the modules that take a job as their options."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.options import JOB_OPTIONS, SUBMIT_OPTIONS
from .._engine import launch
from .._engine.calls import PreparedCall
from .._engine.options import checked_options
from .._jobfile import loading
from .._jobfile.project import with_project
from .task import EngineAction, TaskResult


class SubmitAction(EngineAction):
    def act(self, given: dict[str, Any]) -> TaskResult:
        return self.together(partial(self._prepare, given), {"name": given.get("name")})

    def _prepare(self, given: dict[str, Any]) -> PreparedCall:
        options = checked_options(given, JOB_OPTIONS)
        fields = {key: value for key, value in options.items() if key not in SUBMIT_OPTIONS}
        job = with_project(loading.from_mapping(fields, self.play.folder))
        if isinstance(job["spec"].get("target"), list):
            raise InvalidJob("target: a module serves one back end. For a fall-back list, use the role job.")
        run = partial(launch.run, jobs=[job], again=options["again"], wait=options["wait"])
        return PreparedCall(self.play, self.play.hosts, [launch.subject_of(job)], self.is_check, run)
