"""What the controller can ask of a host for `jobyard doctor`."""

from __future__ import annotations

import os
import pwd

from .._backends.registry import backend_named
from .._environments.registry import ENVIRONMENTS
from .._job.messages import (
    CanariesRequest,
    DetectReply,
    ExamineReply,
    ExamineRequest,
    LeaveReply,
    LeaveRequest,
    ReachReply,
    Request,
    StopReply,
    TrialReply,
    TrialRequest,
    UserReply,
)
from .._machine import logind
from . import canary, detection, machine, trial_job


def whoami(request: Request) -> UserReply:
    try:
        return {"user": pwd.getpwuid(os.geteuid()).pw_name}
    except KeyError:  # As in a container.
        return {"user": str(os.geteuid())}


def detect(request: Request) -> DetectReply:
    return detection.detect(request["site"], request["host"], whoami(request)["user"])


def examine(request: ExamineRequest) -> ExamineReply:
    site, host = request["site"], request["host"]
    of_login = [machine.profile(site, host)] if "login" in site else []
    findings = [*machine.programs(site), *of_login]
    if all(finding["status"] != "failed" for finding in of_login):  # The profile may say where the rest is.
        findings += machine.folders(site, host)
        findings += [finding for each in ENVIRONMENTS.values() for finding in each.examine(site, host)]
        checks = backend_named(site["backend"]).checks()
        findings += [*checks.examine_machine(site, host), *checks.examine(site, request["trial"], request["secrets"])]
    listener = canary.start(request["lifetime"], request["address"]) if request["address"] else None
    user = logind.outlive_login()
    return {"findings": findings, "doomed": (user, logind.mend_for(user)) if user else None, "listener": listener}


def leave_canary(request: LeaveRequest) -> LeaveReply:
    logind.outlive_login()
    return {"canary": canary.start(request["lifetime"])}


def reach_canaries(request: CanariesRequest) -> ReachReply:
    return {"troubles": canary.troubles_reaching(request["canaries"])}


def stop_canaries(request: CanariesRequest) -> StopReply:
    return {"alive": {name: canary.stop(each) for name, each in request["canaries"].items()}}


def run_trial(request: TrialRequest) -> TrialReply:
    return {"finding": trial_job.examine(request)}
