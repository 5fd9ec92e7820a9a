"""A job whose program is PaddleRec's backend.yaml."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ....module_utils._backends.paddlecloud.block import JOB_CONF, forms_of, hide
from ....module_utils._programs.paddlerec import submit_script
from ....module_utils._programs.shell import command_line
from ..._jobfile.paths import typed_path
from . import formats
from .document import Document

_FIELD = ("paddlecloud", "backend_yaml")


def fold_in(spec: dict[str, Any], folder: str, read: Callable[[Path, tuple[str, str]], str]) -> dict[str, Any]:
    """Fill in what the job leaves to the file. Returns the recipe for its package stage, which may hold the keys."""
    own = spec["paddlecloud"]
    # Its text holds credentials. The fingerprint has what it says instead.
    document = Document(typed_path(folder, own["backend_yaml"]), spec["_files"].pop(".".join(_FIELD)))
    workdir = typed_path(folder, spec["workdir"]).resolve() if "workdir" in spec else None
    reading = formats.read(document, spec, workdir)
    spec.update(_over(reading.fields, spec))
    spec["paddlecloud"] = _over(reading.block, own)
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
    return {**reading.recipe, "script": script, "credentials": forms_of(hide(spec, "job")[1].values())}


def _over(under: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    merged = {**{key: value for key, value in under.items() if value is not None}, **own}
    return {**merged, **{key: {**under[key], **own[key]} for key in own if isinstance(under.get(key), dict)}}
