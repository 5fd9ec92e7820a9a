"""Finding a target's runtime, and the variables that it runs with there."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping

from ..._job.errors import InvalidJob
from ..._job.types import Site
from ..._machine import login
from ..._programs.shell import command_line
from ..._programs.variables import environment
from .apptainer import Apptainer
from .fields import RUNTIMES
from .podman import Podman
from .runtime import Runtime

# All else of a job's `env` and secrets is meant for the inside, and might break the runtime.
_FOR_THE_RUNTIME = re.compile(r"(APPTAINER|SINGULARITY)_.*|REGISTRY_AUTH_FILE|(?i:(https?|no)_proxy)")
_REPORT = 128  # A descriptor that scripts leave alone.


def runtime_named(name: str) -> Runtime:
    return Podman(name) if name == "podman" else Apptainer(name)


def runtime_of(site: Site, host: str, variables: dict[str, str]) -> Runtime:
    wanted = site.get("container", {}).get("runtime")
    for name in [wanted] if wanted else RUNTIMES:
        if shutil.which(name, path=variables.get("PATH")):
            return runtime_named(name)
    missing = f"{wanted}, which jobyard_container names, is not" if wanted else f"none of {', '.join(RUNTIMES)} is"
    raise InvalidJob(f"On {host}, {missing} on PATH. Install one, or load its module in jobyard_setup.")


def outside_variables(site: Site, of_job: Mapping[str, str]) -> dict[str, str]:
    """With what jobyard_setup exports. One that fails may be meant for the compute nodes alone, and is passed over."""
    variables = {**login.variables(), **site["env"]}
    variables.update({name: value for name, value in of_job.items() if _FOR_THE_RUNTIME.fullmatch(name)})
    if not site.get("setup"):
        return variables
    with open(os.memfd_create("exports"), "w+b") as report:  # A pipe would wait for what it leaves running.
        setup = subprocess.run(
            command_line.setup([f"exec {_REPORT}>&1 >/dev/null", site["setup"]], _REPORT),
            env=environment(variables, {}),
            stdin=subprocess.DEVNULL,
            stdout=report,
            stderr=subprocess.DEVNULL,
        )
        report.seek(0)
        exports = report.read()
    if setup.returncode or not exports:
        return variables
    return {_text(name): _text(value) for name, value in command_line.reported(exports)[0].items()}


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
