"""The GPUs that a job may be given on this host."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Mapping

from ...._environments.site_setup import run_setup
from ...._job.errors import InvalidJob, TooFewGpus, Unavailable
from ...._job.matrix import Matrix, is_sweep
from ...._job.types import Gpu, GpuPool, Intent, Site, Spec
from ...._machine import gpus, login

_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")


def pool_for(spec: Spec, site: Site, host: str) -> GpuPool:
    """Raises TooFewGpus if the job could never start here."""
    if is_sweep(spec):
        parameters = Matrix(spec["matrix"]).names()
        for name in _VARIABLES:
            if name in parameters:
                raise InvalidJob(f"matrix: with resources.gpus, jobyard sets {name} for each point. Remove one.")
    pool, summary = survey(site, host, spec.get("env", {}))
    if len(pool["gpus"]) < spec["resources"]["gpus"]:
        raise TooFewGpus(spec["resources"]["gpus"], f"{host} {summary}")
    return pool


def pool_of_member(intent: Intent) -> GpuPool:
    """The intent still has the leader's."""
    gang, leaders, wanted = intent["gang"], intent["gpu_pool"], intent["spec"]["resources"]["gpus"]
    host = gang["hosts"][gang["node"]]
    own = pool_for(intent["spec"], intent["site"], host)
    together = len({gpu["uuid"] for gpu in (*leaders["gpus"], *own["gpus"])})
    if intent["nodes"] == len(gang["hosts"]) and together < 2 * wanted:
        raise TooFewGpus(wanted, f"{gang['hosts'][0]} and {host} are one machine, which has {together} for both")
    return {**own, "arrival": leaders["arrival"], "is_queued": leaders["is_queued"]}


def allowed(site: Site, present: list[Gpu]) -> list[Gpu]:
    return [gpu for gpu in present if "gpus" not in site or gpu["index"] in site["gpus"]]


def survey(site: Site, host: str, of_job: Mapping[str, str]) -> tuple[GpuPool, str]:
    """Also says how many there are and why, in words that follow the host's name."""
    variables = {**login.environment_of(site, host), **of_job}
    if site.get("setup"):  # If it fails for want of a job around it, the job's own check of the variable still holds.
        variables = run_setup(site["setup"], variables).variables or variables
    given = variables.get("CUDA_VISIBLE_DEVICES")
    nvidia_smi = shutil.which("nvidia-smi", path=variables.get("PATH", os.defpath))
    paths = {name: value for name, value in variables.items() if name in ("PATH", "LD_LIBRARY_PATH")}
    pool = GpuPool(
        gpus=[], nvidia_smi=nvidia_smi or "", variables=paths, inherited=given, arrival=time.time_ns(), is_queued=False
    )
    if not nvidia_smi:
        return pool, "has no nvidia-smi, and so no GPU"
    try:
        present = gpus.listed(nvidia_smi, variables)
        seen = gpus.visible(present, variables)
    except Unavailable as error:
        return pool, f"has no GPU to give, since {error}"
    pool["gpus"] = allowed(site, seen)
    limits = []
    if allowed(site, present) != present:
        limits.append("jobyard_gpus")
    if len(seen) < len(present):
        limits.append(f"CUDA_VISIBLE_DEVICES={given}")
    within = f" of its {len(present)} within {' and '.join(limits)}" if limits else ""
    return pool, f"has {len(pool['gpus'])}{within}"
