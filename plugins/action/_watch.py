"""Private: follows the runs of a file of several jobs, until all have ended or another job can be submitted."""

from __future__ import annotations

from typing import Any

from ..module_utils._job.options import SUBMIT_OPTIONS
from ..plugin_utils._action import JobAction
from ..plugin_utils._pipeline.watching import Watching


class ActionModule(JobAction):
    def act(self, given: dict[str, Any]) -> dict[str, Any]:
        board = self.board()
        assert board is not None
        Watching(self.remote, self.play, self.report, board).run(self.checked(given, SUBMIT_OPTIONS)["wait"])
        return {"changed": False}
