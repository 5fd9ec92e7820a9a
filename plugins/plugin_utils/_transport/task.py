"""The base of the action plugins that put the engine behind a task of a playbook."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from ansible.plugins.action import ActionBase

from ...module_utils._job.errors import InvalidJob, JobError
from .._engine.calls import PreparedCall
from .._engine.play import Call, Result
from . import versions
from .display import DisplayReport
from .interruption import clearing_up
from .once import once
from .play import TaskPlay

TaskResult = dict[str, Any]
_HIDDEN = "no_log hides the cause. Register the result, and read its hidden_msg."
_SKIPPED = {"changed": False, "skipped": True, "msg": "This host is not one of the job's."}


class _Shared(TypedDict):
    """What the play's first host has done for all."""

    hosts: list[str]  # Those that get the result.
    choice: dict[str, str]  # The options by which it has chosen the jobs.
    result: TaskResult
    silences: dict[str, str]  # By host, why it has not answered.


class EngineAction(ActionBase):
    backend: str | None = None  # For a module that serves one, whatever the inventory says.

    @abstractmethod
    def act(self, given: dict[str, Any]) -> TaskResult:
        """Return the task's result for this host."""

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> TaskResult:
        super().run(tmp, task_vars)
        self.is_check = bool(self._task.check_mode)
        self.play = TaskPlay(self, task_vars or {}, self.backend)
        self.report = DisplayReport(bool(self._task.no_log))
        with clearing_up(self.play.close):
            try:
                result = self.act(versions.native(self._task.args))
            except JobError as error:
                self.report.error(error)
                result = self._for_me({"failed": True, "msg": str(error)}, self.play.silent_hosts())
        # Ansible prints a failure's message even under no_log, and it may quote the job or its log.
        if self._task.no_log and (result.get("failed") or result.get("unreachable")):
            self.play.hide_source()
            return {**result, "msg": _HIDDEN, "hidden_msg": result["msg"]}
        return result

    def together(self, prepare: Callable[[], PreparedCall], chosen_by: Mapping[str, object]) -> TaskResult:
        """Make one call for all the play's hosts. Those that the jobs do not need are skipped.

        Ansible has templated the options for each host, and only the first host's are used. If one of `chosen_by`
        differs, that result is of another job than this host has asked for.
        """
        choice = {option: str(value) for option, value in chosen_by.items()}
        shared = once(self.play, lambda: self._call_for_all(prepare, choice))
        for option in (option for option in choice if choice[option] != shared["choice"][option]):
            raise InvalidJob(
                f"{option}: it differs between the play's hosts, which run one job together. "
                "For a job each, add delegate_to: '{{ inventory_hostname }}'."
            )
        if self.play.me not in shared["hosts"]:
            return dict(_SKIPPED)
        result = self._for_me(shared["result"], shared["silences"])
        if self.play.me != shared["hosts"][0]:
            result.pop("diff", None)
        return result

    def call_for_me(self) -> Call:
        return Call(self.play, [self.play.me], self.report, self.is_check, is_whole_target=len(self.play.hosts) == 1)

    def _call_for_all(self, prepare: Callable[[], PreparedCall], choice: dict[str, str]) -> _Shared:
        hosts, result = self.play.hosts, {}
        try:
            call = prepare()
            hosts = [host for host in call.targeted_hosts() if host not in self.play.idle]
            if hosts:
                done = call(self.report)
                result = self.task_result(done)
                if done.is_about_one_job:  # If its hosts are all outside this task, as with `serial`, none is skipped.
                    hosts = [host for host in hosts if host in done.hosts] or hosts
        except JobError as error:
            self.report.error(error)
            result = {"failed": True, "msg": str(error)}
        return {"hosts": hosts, "choice": choice, "result": result, "silences": self.play.silent_hosts()}

    def _for_me(self, result: TaskResult, silences: dict[str, str]) -> TaskResult:
        return {"unreachable": True, "msg": silences[self.play.me]} if self.play.me in silences else result

    def task_result(self, result: Result) -> TaskResult:
        values: TaskResult = {"changed": result.changed, "jobs": result.records}
        if result.is_about_one_job:
            values["job"] = result.records[-1] if result.records else None
        if result.disk:
            values["disk"] = result.disk
        if result.diffs and self._task.diff:
            values["diff"] = result.diffs
        if result.failure:
            values |= {"failed": True, "msg": result.failure}
        return values
