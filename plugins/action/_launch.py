"""Private: submits the jobs that the survey has read, on whichever back ends their targets have."""

from __future__ import annotations

from typing import Any

from ..module_utils._job.options import SUBMIT_OPTIONS
from ..plugin_utils._action import JobAction
from ..plugin_utils._fall_back import FallBack
from ..plugin_utils._launch import Launch
from ..plugin_utils._pipeline.advancing import Advancing
from ..plugin_utils._submission import Leg


class ActionModule(JobAction):
    def act(self, given: dict[str, Any]) -> dict[str, Any]:
        options = self.checked(given, SUBMIT_OPTIONS)
        survey, board = self.survey(), self.board()
        if board:
            return Advancing(self.remote, self.play, self.report, board).run(options["again"], options["wait"])
        assert survey is not None and survey.job is not None
        launch: Launch | FallBack
        if isinstance(survey.target, list):
            launch = FallBack(self.remote, self.play, self.report, survey.job, survey)
        else:
            launch = Launch(self.remote, self.play, self.report, survey.job, Leg(survey.target, survey.pool, survey))
        return launch.run(options["again"], options["wait"])
