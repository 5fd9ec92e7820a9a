"""`jobyard doctor`. All hosts are examined at once, in three steps, and each ends a step before any begins the next."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Mapping

from ....module_utils._backends.descriptor import BackendDescriptor
from ....module_utils._backends.registry import BACKENDS
from ....module_utils._doctor.findings import failed, ok, skipped, warning
from ....module_utils._job.errors import InvalidJob, JobError
from ....module_utils._job.kinds import DURATION, Field
from ....module_utils._job.messages import (
    EXAMINE,
    LEAVE_CANARY,
    REACH_CANARIES,
    RUN_TRIAL,
    STOP_CANARIES,
    CanariesRequest,
    Canary,
    ExamineRequest,
    Finding,
    LeaveRequest,
)
from ....module_utils._job.types import Spec
from ....module_utils._job.units import seconds
from ....module_utils._job.words import some
from ..host import Host
from ..play import Call, Result
from ..site import credentials_of, fit_to_target
from ..threads import on_each
from . import access, trial_job

DOCTOR_OPTIONS = {"timeout": Field(DURATION, "Run a job, which has this long to start.")}
# How long a machine gets to clear away a login's processes.
_AFTER_LOGOUT = 2


def examine(call: Call, is_group: bool, timeout: str | None = None) -> Result:
    """Only the hosts of a group call each other. With `timeout`, each host runs a job."""
    lifetime = 120 + 15 * len(call.hosts)
    examinations = {name: _Examination(call.play.host(name), lifetime) for name in call.hosts}

    def on_all(step: Callable[[_Examination], None]) -> None:
        for future in on_each(examinations, lambda name: step(examinations[name])).values():
            future.result()
        call.report.check()

    on_all(lambda each: each.begin(has_peers=is_group and len(call.hosts) > 1))
    listeners = {name: each.listener for name, each in examinations.items() if each.listener}
    on_all(lambda each: each.reach(listeners))
    troubles = {name: each.troubles for name, each in examinations.items() if each.troubles is not None}
    on_all(lambda each: each.conclude(troubles))
    if timeout is not None:  # It may wait long, so it comes when the canaries have gone.
        on_all(lambda each: each.findings.append(each.run_job(seconds(timeout))))
    unchecked = set(call.play.groups["all"]) - set(call.hosts)
    for name, each in examinations.items():
        call.report.findings(each.findings, name, len(unchecked))
    return Result([])


class _Examination:
    """Of one host."""

    def __init__(self, host: Host, lifetime: int) -> None:
        self.findings: list[Finding] = []
        self.listener: Canary | None = None
        self.troubles: dict[str, str] | None = None  # If it has called the others: by host, why that failed.
        self._host = host
        self._lifetime = lifetime  # Of its canaries.
        self._doomed: tuple[str, str] | None = None
        self._left_behind: Canary | None = None
        self._logged_out_at = 0.0
        self._why_logout_is_untried: str | None = None

    @property
    def _backend(self) -> BackendDescriptor:
        return BACKENDS[self._host.site["backend"]]

    def _has_failed(self) -> bool:
        return any(finding["status"] == "failed" and finding["check"] != "peers" for finding in self.findings)

    def begin(self, has_peers: bool) -> None:
        self.findings.append(access.inventory(self._host))
        if not self._has_failed():
            self.findings += access.connection(self._host)
        if self._has_failed():
            return
        try:
            self._examine_machine(has_peers)
        except InvalidJob as error:
            self.findings[0] = failed("inventory", str(error).rstrip("."), "Correct the inventory.")
        except JobError as error:
            self._lose(error)
        else:
            if self._backend.logout_status:
                self._log_in_and_out()

    def _examine_machine(self, has_peers: bool) -> None:
        host = self._host
        trial = Spec(name="jobyard-doctor", resume=False, if_active="attach")
        request = ExamineRequest(
            trial=fit_to_target(trial, host.site),
            secrets=credentials_of(trial, host.site["backend"], host.name, host.variables.get),
            address=host.address if has_peers and self._backend.uses_inventory_hosts else None,
            lifetime=self._lifetime,
        )
        reply = host.ask_once(EXAMINE, request)
        self.findings += reply["findings"]
        self.listener, self._doomed = reply["listener"], reply["doomed"]

    def _log_in_and_out(self) -> None:
        link = self._host.link.separate()
        if link is None:
            self._why_logout_is_untried = "only a connection over ssh can be closed for a trial"
            return
        try:
            with contextlib.closing(link):
                request = LeaveRequest(lifetime=self._lifetime)
                self._left_behind = self._host.ask_once(LEAVE_CANARY, request, link)["canary"]
        except JobError as error:  # As where each login asks for a one-time code.
            self._why_logout_is_untried = f"a second login for the trial failed: {error}".rstrip(".")
        self._logged_out_at = time.monotonic()

    def reach(self, listeners: Mapping[str, Canary]) -> None:
        others = {name: listener for name, listener in listeners.items() if name != self._host.name}
        if self.listener and others:
            with contextlib.suppress(JobError):  # The last step will find that the host is gone.
                self.troubles = self._host.ask_once(REACH_CANARIES, CanariesRequest(canaries=others))["troubles"]

    def conclude(self, troubles_by_caller: Mapping[str, Mapping[str, str]]) -> None:
        if self._left_behind:
            time.sleep(max(0, self._logged_out_at + _AFTER_LOGOUT - time.monotonic()))
        canaries = {"listener": self.listener, "left_behind": self._left_behind}
        started = {name: canary for name, canary in canaries.items() if canary}
        try:
            # A second request would report the work of the first as a fault.
            alive = self._host.ask_once(STOP_CANARIES, CanariesRequest(canaries=started))["alive"] if started else {}
        except JobError as error:
            self._lose(error)
            return
        if self._left_behind or self._why_logout_is_untried:
            self.findings.append(self._logout(alive.get("left_behind")))
        if self.listener:
            self.findings.append(self._peers(self.listener, alive["listener"], troubles_by_caller))

    def run_job(self, timeout: float) -> Finding:
        if self._has_failed():
            return skipped("job", "none is tried until the checks above pass")
        if not self._backend.has_supervisor:
            return skipped("job", "none is tried where jobyard's supervisor does not run")
        host = self._host
        request = trial_job.request(host.site, host.name, host.address, host.variables.get, timeout)
        try:
            return host.ask_once(RUN_TRIAL, request)["finding"]
        except JobError as error:
            mend = f"Try again. If `jobyard list` shows {request['spec']['name']}, cancel and remove it."
            return failed("job", str(error).rstrip("."), mend)

    def _logout(self, has_survived: bool | None) -> Finding:
        verdict = failed if self._backend.logout_status == "failed" else warning
        if self._doomed:
            user, mend = self._doomed
            return verdict("logout", f"systemd-logind ends the processes of {user} at logout", mend)
        if has_survived is None:
            why = self._why_logout_is_untried or "the trial's login reached another machine"
            return skipped("logout", f"logind has no rule against jobs here; {why}")
        if has_survived:
            return ok("logout", "a process outlived the login that started it")
        mend = "Ask the administrator what ends them: a logout script, a PAM module, or a container for each login."
        return verdict("logout", "a process was ended with the login that started it", mend)

    def _peers(
        self, listener: Canary, was_listening: bool | None, troubles_by_caller: Mapping[str, Mapping[str, str]]
    ) -> Finding:
        me = self._host.name
        callers = [name for name in troubles_by_caller if name != me]
        troubles = {name: troubles_by_caller[name][me] for name in callers if me in troubles_by_caller[name]}
        if not callers:
            return skipped("peers", "no other host of the group could try")
        if not troubles:
            return ok("peers", f"reached at {listener['address']} by {some(callers)}")
        if not was_listening:
            return skipped("peers", "the process that was to listen here did not live long enough")
        causes = "; ".join(dict.fromkeys(troubles.values()))
        return failed(
            "peers",
            f"{some(list(troubles))} cannot reach it at {listener['address']} port {listener['port']}: {causes}",
            "Set jobyard_address to the address that the others know it by, and open the ephemeral TCP ports to them.",
        )

    def _lose(self, error: JobError) -> None:
        self.findings.append(failed("connection", str(error).rstrip("."), "It answered before. Try again."))
