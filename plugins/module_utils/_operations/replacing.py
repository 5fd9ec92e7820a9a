"""`if_active: replace`. Nothing is cancelled until all that can be checked of the new run has passed."""

from __future__ import annotations

import os
import subprocess
import sys

from .._backends.base import Backend, Refused
from .._job import states
from .._job.errors import error_of_kind
from .._job.messages import SubmitRequest
from .._job.types import Site, Spec
from .._machine import login
from .._store.store import Run
from .cancel import cancel_runs

_NEEDS = "import sys; sys.exit(sys.version_info < (3, 8))"


def replace_earlier(backend: Backend, run: Run, request: SubmitRequest) -> None:
    if objection := request.get("objection"):
        raise error_of_kind(**objection)
    _check_syntax(run.intent["spec"])
    if run.intent["gang"]:
        check_python(request["site"], request["host"])
    if not run.has_tasks or run.intent["tasks"]:
        backend.check_submit(run, request["secrets"])
    cancel_runs(backend, run.ahead(), states.cancelled(f"replaced by run {run.number}"))


def _check_syntax(spec: Spec) -> None:
    for field in ("setup", "run"):
        script = spec.get(field)
        if not isinstance(script, str):
            continue
        # Nothing is executed, so a script cannot turn extglob on by itself.
        argv = ["bash", "--norc", "-O", "extglob", "-n"]
        try:
            result = subprocess.run(argv, input=os.fsencode(script), capture_output=True)
        except OSError:  # Only the nodes need a bash.
            return
        if result.returncode:
            raise Refused(
                f"{field}: {result.stderr.decode(errors='replace').strip()}\n"
                "The active run goes on. Mend the script, or if it is right as it is, cancel that run first."
            )


def check_python(site: Site, host: str) -> None:
    """For a host that runs the supervisor itself."""
    python = os.path.expanduser(site.get("python") or sys.executable)
    try:
        result = subprocess.run(
            [python, "-IS", "-c", _NEEDS], env=login.variables(), stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise Refused(f"On {host}, {python} cannot be started: {error.strerror}. Check jobyard_python.") from None
    if result.returncode:
        raise Refused(f"On {host}, {python} is no working Python of 3.8 or later. Check jobyard_python.")
