"""Private: the one task of the role `job` and of each playbook."""

from __future__ import annotations

import os
from typing import Any

from ..plugin_utils._engine.calls import PreparedCall, Request, prepare
from ..plugin_utils._transport.task import EngineAction, TaskResult


class ActionModule(EngineAction):
    def act(self, given: dict[str, Any]) -> TaskResult:
        chosen_by = {f"job_{key}": given.get(key) for key in ("file", "name", "target")}
        return self.together(lambda: self._prepare(given), chosen_by)

    def _prepare(self, given: dict[str, Any]) -> PreparedCall:
        request = Request(
            verb=given["verb"],
            folder=os.getcwd(),
            check=self.is_check,
            target=str(given["target"]) if given["target"] else None,
            options=given["options"],
        )
        if given["file"]:
            request["file"] = str(given["file"])
        elif given.get("name") is not None:
            request["name"] = given["name"]
        self.play.keeps_rendering_of_lookup = bool(given["is_after_lookup"])
        return prepare(request, self.play)
