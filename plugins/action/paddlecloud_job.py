from __future__ import annotations

from ..plugin_utils._submit_action import SubmitAction


class ActionModule(SubmitAction):
    backend = "paddlecloud"
