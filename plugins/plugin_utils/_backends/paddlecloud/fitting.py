"""Fitting a job to a PaddleCloud target: what it cannot honour, its settings, and its job conf."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import jinja2

from ....module_utils._backends.paddlecloud import job_conf
from ....module_utils._backends.paddlecloud.block import JOB_CONF
from ....module_utils._job.blocks import programs_of
from ....module_utils._job.errors import InvalidJob
from ....module_utils._job.fields import FIELDS

_DEFAULTS = {"client": "paddlecloud", "dialect": "new", "cluster_type": "mpi"}
# Any other field is refused, so that a new one is never ignored.
_HONOURED = {"name", "target", "run", "setup", "workdir", "include", "env", "nodes", "framework", "resources", "time"}
_HONOURED |= {"project", "if_active", "hooks", "paddlecloud"}
_REFUSED_VALUES = {"nodes": ("all",), "framework": ("accelerate", "lightning", "tensorflow"), "if_active": ("queue",)}
_ADVICE = {
    "procs": "Start a node's processes with a launcher, such as paddle.distributed.launch.",
    "outputs": "Have the job write to the output_path of its job conf.",
    "secrets": "Their values would stay with the service.",
    "nodes": "Give a number.",
}


def fit_to_target(spec: dict[str, Any], site: dict[str, Any]) -> dict[str, Any]:
    """Both hold stand-ins for their credentials, and so does the result."""
    _refuse_what_needs_the_supervisor(spec)
    paddlerec = spec.get("_paddlerec", {})
    under, own = [paddlerec.get("defaults", {}), site["paddlecloud"]], spec.get("paddlecloud", {})
    settings = {**_DEFAULTS, **under[0], **under[1], **own}
    settings.pop("config", None)
    if ("ak" in settings) != ("sk" in settings):
        raise InvalidJob("paddlecloud: ak and sk go together. Give both, or neither to use the client's own.")
    defaults = {key: value for layer in under for key, value in layer.get("config", {}).items()}
    settled = {
        "settings": settings,
        "name": _safe_name(paddlerec.get("name") or spec["name"]),
        "job_conf": _job_conf(defaults, spec.get("_files", {}).get(JOB_CONF, ""), own.get("config", {})),
        "warnings": paddlerec.get("warnings", []),
    }
    return {**spec, "_paddlecloud": settled}


def _refuse_what_needs_the_supervisor(spec: dict[str, Any]) -> None:
    programs = [field for field in programs_of(spec) if not field.startswith("paddlecloud.")]
    for name, field in FIELDS.items():
        value = spec.get(name)
        is_refused_value = value in _REFUSED_VALUES.get(name, ())
        is_set = any(value.values()) if isinstance(value, dict) else value and value != field.default
        is_one_process = (name, value) == ("procs", 1)
        if name in programs or is_refused_value or (is_set and name not in _HONOURED and not is_one_process):
            what = f'"{value}"' if is_refused_value else "this"
            problem = f"{name}: {what} needs jobyard's supervisor, which does not run on PaddleCloud."
            raise InvalidJob(f"{problem} {_ADVICE.get(name, 'Remove it.')}")


def _safe_name(name: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return safe if safe[0].isalpha() else f"j{safe}"


def _job_conf(defaults: dict[str, str], text: str, config: dict[str, str]) -> str:
    """The job's `config` is over its file, and that is over the defaults."""
    if "\r" in text:  # CRLF has been mended, so these lines end in CR alone, and would be read as one.
        raise InvalidJob(f"{JOB_CONF}: a line ends in a bare carriage return. Save it with Unix or Windows line ends.")
    in_file = job_conf.entries(text)
    lines = text.removesuffix("\n").split("\n") if text else []
    template = jinja2.Environment(trim_blocks=True).from_string(Path(__file__).with_name("job_conf.j2").read_text())
    return template.render(
        lines=[line for line in lines if job_conf.key_of(line) not in config],
        config={**{key: value for key, value in defaults.items() if key not in in_file}, **config},
    )
