from __future__ import annotations

from functools import partial
from typing import Any

from ..module_utils._job.errors import NoSuchJob
from ..plugin_utils._engine.calls import PreparedCall, control
from ..plugin_utils._engine.looking import Subject
from ..plugin_utils._engine.options import control_options
from ..plugin_utils._engine.play import Result
from ..plugin_utils._transport.task import EngineAction, TaskResult


class ActionModule(EngineAction):
    """Each host answers for itself, except that a gang is retried together."""

    def act(self, given: dict[str, Any]) -> TaskResult:
        options = control_options(given)
        subjects = [Subject(options["name"], None)] if "name" in options else []
        act = partial(control, subjects=subjects, jobs=[], options=options)
        if options["operation"] == "retry":
            call = PreparedCall(self.play, self.play.hosts, subjects, self.is_check, act)
            return self.together(lambda: call, {"name": options.get("name")})
        try:
            return self.task_result(act(self.call_for_me()))
        except NoSuchJob:
            return self.task_result(Result([]))
