"""A job whose program is PaddleRec's backend.yaml."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path

from ....module_utils._backends.paddlecloud.block import JOB_CONF, forms_of, hide_in_job
from ....module_utils._job.types import Resources, Spec
from ....module_utils._programs.paddlerec import submit_script
from ....module_utils._programs.shell import command_line
from ..._jobfile.paths import typed_path
from . import formats
from .document import Document
from .package import PatternRecipe, ScriptRecipe

_FIELD = ("paddlecloud", "backend_yaml")


def fold_in(spec: Spec, folder: str, read: Callable[[Path, tuple[str, str]], str]) -> ScriptRecipe | PatternRecipe:
    """Fill in what the job leaves to the file. Returns the recipe for its package stage, which may hold the keys."""
    own = spec["paddlecloud"]
    # Its text holds credentials. The fingerprint has what it says instead.
    document = Document(typed_path(folder, own["backend_yaml"]), spec["_files"].pop(".".join(_FIELD)))
    workdir = typed_path(folder, spec["workdir"]).resolve() if "workdir" in spec else None
    reading = formats.read(document, spec, workdir)
    _fill_in(spec, reading)
    if "job_conf" in reading.block and "job_conf" not in own:
        spec["_files"][JOB_CONF] = read(Path(reading.block["job_conf"]), _FIELD)
    spec["_paddlerec"] = {"name": reading.name, "defaults": reading.defaults, "warnings": document.warnings}
    if "variables" not in reading.recipe:
        return reading.recipe
    hooks = spec.setdefault("hooks", {})
    for name, script in submit_script.HOOKS.items():
        hooks[name] = f"{shlex.join(command_line.bash(hooks[name]))}\n{script}" if name in hooks else script
    spec["_hidden"] = [submit_script.SHELL_STATE]
    script = read(Path(reading.recipe["variables"]["engine_submit_scrpit"]), _FIELD)
    return {**reading.recipe, "script": script, "credentials": forms_of(hide_in_job(spec)[1].values())}


def _fill_in(spec: Spec, reading: formats.Reading) -> None:
    fields, block, own = reading.fields, reading.block, spec["paddlecloud"]
    spec.setdefault("time", fields["time"])
    if "nodes" in fields:
        spec.setdefault("nodes", fields["nodes"])
    if "resources" in fields:
        spec["resources"] = {**fields["resources"], **spec.get("resources", Resources())}
    spec["paddlecloud"] = {**block, **own}
    if "config" in block:
        spec["paddlecloud"]["config"] = {**block["config"], **own.get("config", {})}
