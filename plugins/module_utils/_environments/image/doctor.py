"""The doctor's check of a target whose inventory has jobyard_container."""

from __future__ import annotations

import re
import subprocess

from ..._backends.registry import backend_named
from ..._doctor.findings import failed, ok, refused
from ..._job.errors import InvalidJob
from ..._job.messages import Finding
from ..._job.types import Site
from ..._programs.variables import environment
from . import view
from .runtimes import outside_variables, runtime_of

_CHECK = "container"


def examine(site: Site, host: str) -> list[Finding]:
    backend = backend_named(site["backend"])
    if "container" not in site or not backend.honours("image"):
        return []
    variables = outside_variables(site, {})
    try:
        runtime = runtime_of(site, host, variables)
        if backend.uses_inventory_hosts:
            view.given("jobyard_container.mounts", site["container"].get("mounts", []), host)
    except InvalidJob as refusal:
        return [refused(_CHECK, refusal)]
    # Unlike --version, this has Podman set up its namespace and its store.
    argv = [runtime.name, "version"]
    answer = subprocess.run(argv, env=environment(variables, {}), stdin=subprocess.DEVNULL, capture_output=True)
    if answer.returncode:
        words = answer.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return [failed(_CHECK, f"{runtime.name} does not work: {words}", f"Run `{' '.join(argv)}` on {host}.")]
    version = re.search(r"\d+\.\d+\S*", answer.stdout.decode(errors="replace"))
    return [ok(_CHECK, f"{runtime.name} {version[0] if version else 'answers'}")]
