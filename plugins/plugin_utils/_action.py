"""The base of jobyard's action plugins."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.vars import transform_to_native_types

from ..module_utils._job.errors import JobError
from ..module_utils._job.kinds import Field, block
from ._interruption import clearing_up
from ._play import Play
from ._remote import NoConnection, Remote
from ._report import DRIVER_SOCKET, DriverReport, SilentReport, current_report

_HIDDEN = "no_log hides the cause. Register the result, and read its hidden_msg."


class JobAction(ActionBase):
    # Whether the whole play can go on without a host that does not answer.
    tolerates_silence = False
    backend: str | None = None

    @abstractmethod
    def act(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the task's result for this host."""

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.remote = Remote(self, task_vars or {}, self.backend)
        self.report = current_report(bool(self.remote.task.no_log))
        with clearing_up(self.remote.clear_up, lambda: self.remote.is_in_call, os.environ.get(DRIVER_SOCKET)):
            result = self._result()
            self.remote.clear_up()
        # Ansible prints a failure's message even under no_log, and it may quote the job or its log.
        if isinstance(self.report, SilentReport) and (result.get("failed") or result.get("unreachable")):
            self.remote.hide_source()
            result = {**result, "msg": _HIDDEN, "hidden_msg": result.get("msg", "")}
        return result

    def _result(self) -> dict[str, Any]:
        try:
            self.play = Play(self.remote)
            result = self.act(transform_to_native_types(self.remote.task.args, redact=False))
        except JobError as error:
            is_silence = isinstance(error, NoConnection)
            self.report.error(error, is_minor=is_silence and self.tolerates_silence)
            result = {"unreachable" if is_silence else "failed": True, "msg": str(error)}
        if isinstance(self.report, DriverReport):  # It has the records, and Ansible takes seconds over a large sweep's.
            result = {key: value for key, value in result.items() if key not in ("job", "jobs")}
        return {**result, "ansible_facts": self.remote.facts} if self.remote.facts else result

    def checked(self, given: dict[str, Any], options: Mapping[str, Field]) -> dict[str, Any]:
        return dict(block(**options).check(given))
