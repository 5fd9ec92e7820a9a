"""What the controller can ask of a host for `jobyard doctor`."""

from __future__ import annotations

import os
import pwd
from typing import Any, Callable

from .._backends.registry import backend_named
from .._machine import logind
from . import canary, machine, trial_job


def _user(_request: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"user": pwd.getpwuid(os.geteuid()).pw_name}
    except KeyError:  # As in a container.
        return {"user": str(os.geteuid())}


def _examine(request: dict[str, Any]) -> dict[str, Any]:
    site, host = {**request["site"], "trial": request["trial"]}, request["host"]
    of_login = [machine.profile(site, host)] if "login" in site else []
    findings = [*machine.programs(site), *of_login]
    if all(finding["status"] != "failed" for finding in of_login):  # The profile may say where the rest is.
        findings += machine.folders(site, host)
        findings += backend_named(site["backend"]).checks().examine(site, request["secrets"])
    listener = canary.start(request["lifetime"], request["address"]) if request["address"] else None
    user = logind.outlive_login()
    return {"findings": findings, "doomed": user and [user, logind.mend_for(user)], "listener": listener}


def _leave(request: dict[str, Any]) -> dict[str, Any]:
    logind.outlive_login()
    return {"canary": canary.start(request["lifetime"])}


STEPS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "user": _user,
    "examine": _examine,
    "job": lambda request: {"finding": trial_job.examine(request)},
    "leave": _leave,
    "reach": lambda request: {"troubles": canary.troubles_reaching(request["listeners"])},
    "stop": lambda request: {"alive": {name: canary.stop(each) for name, each in request["canaries"].items()}},
}
