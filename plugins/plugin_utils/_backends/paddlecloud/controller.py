"""Fitting a job to a PaddleCloud target: its settings and its job conf."""

from __future__ import annotations

import re
from pathlib import Path

import jinja2

from ....module_utils._backends.paddlecloud import job_conf
from ....module_utils._backends.paddlecloud.block import JOB_CONF
from ....module_utils._job.errors import InvalidJob
from ....module_utils._job.types import PaddleCloudBlock, PaddleCloudJob, PaddleRecFile, Site, Spec

_DEFAULTS: PaddleCloudBlock = {"client": "paddlecloud", "cluster_type": "mpi"}


def fit_to_target(spec: Spec, site: Site) -> Spec:
    """Both hold stand-ins for their credentials, and so does the result."""
    paddlerec = spec.get("_paddlerec", PaddleRecFile(name=None, defaults={}, warnings=[]))
    under, own = [paddlerec["defaults"], site["paddlecloud"]], spec.get("paddlecloud", PaddleCloudBlock())
    settings: PaddleCloudBlock = {**_DEFAULTS, **under[0], **under[1], **own}
    settings.pop("config", None)
    # Not refused as the block is read, since a job file or an inventory that names it must still lead to its runs.
    if settings.get("dialect") == "old":
        raise InvalidJob(
            'paddlecloud.dialect: "old" is withdrawn because the 2018 client refuses what jobyard uploads, so use a '
            "client from 2020 on, remove dialect from the job and jobyard_paddlecloud, and set group."
        )
    if ("ak" in settings) != ("sk" in settings):
        raise InvalidJob("paddlecloud: ak and sk go together. Give both, or neither to use the client's own.")
    defaults = {key: value for layer in under for key, value in layer.get("config", {}).items()}
    settled: PaddleCloudJob = {
        "settings": settings,
        "name": _safe_name(paddlerec["name"] or spec["name"]),
        "job_conf": _job_conf(defaults, spec.get("_files", {}).get(JOB_CONF, ""), own.get("config", {})),
        "warnings": paddlerec["warnings"],
    }
    return {**spec, "_paddlecloud": settled}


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
