from __future__ import annotations

from typing import Any

from ..plugin_utils._transport.submit_task import SubmitAction
from ..plugin_utils._transport.task import TaskResult


class ActionModule(SubmitAction):
    backend = "host"

    def act(self, given: dict[str, Any]) -> TaskResult:
        return super().act({**given, "singa": given.get("singa") or {}})
