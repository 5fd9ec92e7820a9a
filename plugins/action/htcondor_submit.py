from __future__ import annotations

from ..plugin_utils._transport.submit_task import SubmitAction


class ActionModule(SubmitAction):
    backend = "htcondor"
