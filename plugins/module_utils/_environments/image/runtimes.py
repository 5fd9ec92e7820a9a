"""Finding a target's runtime, and the variables that it runs with there."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping

from ..._backends.registry import backend_named
from ..._job.errors import InvalidJob
from ..._job.types import Site
from ..._machine import login
from ..site_setup import run_setup
from .apptainer import Apptainer
from .fields import RUNTIMES
from .podman import Podman
from .runtime import Runtime

# All else of a job's `env` and secrets is meant for the inside, and might break the runtime.
_FOR_THE_RUNTIME = re.compile(r"(APPTAINER|SINGULARITY)_.*|REGISTRY_AUTH_FILE|(?i:(https?|no)_proxy)")


def runtime_named(name: str, unpacks: bool = False) -> Runtime:
    return Podman(name) if name == "podman" else Apptainer(name, unpacks)


def unpacks(site: Site) -> bool:
    """A scheduler's TERM to all would end the FUSE process that serves a file, and with it a program that saves."""
    return site.get("container", {}).get("unpack", not backend_named(site["backend"]).uses_inventory_hosts)


def runtime_of(site: Site, host: str, variables: dict[str, str]) -> Runtime:
    wanted = site.get("container", {}).get("runtime")
    for name in [wanted] if wanted else RUNTIMES:
        if shutil.which(name, path=variables.get("PATH")):
            return runtime_named(name, unpacks(site))
    missing = f"{wanted}, which jobyard_container names, is not" if wanted else f"none of {', '.join(RUNTIMES)} is"
    raise InvalidJob(f"On {host}, {missing} on PATH. Install one, or load its module in jobyard_setup.")


def outside_variables(site: Site, of_job: Mapping[str, str]) -> dict[str, str]:
    """With what jobyard_setup exports. One that fails may be meant for the compute nodes alone, and is passed over."""
    variables = {**login.variables(), **site["env"]}
    variables.update({name: value for name, value in of_job.items() if _FOR_THE_RUNTIME.fullmatch(name)})
    return (run_setup(site["setup"], variables).variables if site.get("setup") else None) or variables
