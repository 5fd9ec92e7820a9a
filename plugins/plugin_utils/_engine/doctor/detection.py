"""Asking hosts what they have, for `jobyard init`."""

from __future__ import annotations

from ....module_utils._job.messages import DETECT, Request
from ..play import Call, Result
from ..site import SITE_VARIABLES


def detect(call: Call) -> Result:
    for name in call.hosts:
        host = call.play.host(name)
        variables = [each for each in SITE_VARIABLES if each in host.variables.names]
        backend = host.site["backend"] if "jobyard_backend" in variables else None
        call.report.detected(host.ask(DETECT, Request()), backend, variables)
    return Result([])
