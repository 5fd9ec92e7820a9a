"""The variables that a job's processes get."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping

from .._job.types import Intent, Spec
from .._job.units import seconds
from . import frameworks
from .layout import Layout as Layout

# The defaults that a rank was given, as JSON, so that a job which it submits does not take them for the user's.
_DEFAULTS = "JOBYARD_DEFAULTS"
# A process's place in an enclosing job or under its torchrun, which says nothing about this job.
_OUTER_PLACE = (
    *("RANK", "LOCAL_RANK", "GROUP_RANK", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_USE_AGENT_STORE"),
    *("PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_RDZV_ENDPOINT"),
)


def as_bytes(text: str) -> bytes:
    """Encode as UTF-8 whatever the target's locale, so that text arrives as it was typed."""
    return text.encode(errors="surrogateescape")


def environment(variables: Mapping[str, str], base: Mapping[bytes, bytes] | None = None) -> dict[bytes, bytes]:
    """Lay variables over `base`, which by default is what a job may inherit from this process."""
    own = {as_bytes(name): as_bytes(value) for name, value in variables.items()}
    return {**(_inherited() if base is None else base), **own}


def _inherited() -> dict[bytes, bytes]:
    try:
        defaults = dict(json.loads(os.environ[_DEFAULTS]))
    except (KeyError, TypeError, ValueError):
        defaults = {}
    unchanged = [name for name, value in defaults.items() if os.environ.get(name) == value]
    left_out = set(map(as_bytes, [*unchanged, *_OUTER_PLACE, _DEFAULTS, "JOB_GIT_COMMIT"]))
    return {name: value for name, value in os.environb.items() if name not in left_out}


def of_job(intent: Intent, secrets: dict[str, str]) -> dict[str, str]:
    spec = intent["spec"]
    variables = {
        "PYTHONUNBUFFERED": "1",  # Python would hold a log back until it had filled a buffer.
        **({"JOB_GIT_COMMIT": spec["_source"]["commit"]} if "_source" in spec else {}),
        **intent["site"]["env"],
        **spec.get("env", {}),
        **intent.get("params", {}),
        **intent["pins"],
        **secrets,
        "JOB_NAME": intent["name"],
        "JOB_DIR": intent["job_dir"],
    }
    if "time" in spec:
        warning = seconds(spec["checkpoint"]["before"]) if "checkpoint" in spec else 0
        variables["JOB_TIME_SEC"] = str(seconds(spec["time"]) - warning)
    return variables


def of_node(layout: Layout, node: int) -> dict[str, str]:
    return {
        "NODE_RANK": str(node),
        "NNODES": str(len(layout.addresses)),
        "WORLD_SIZE": str(layout.world_size),
        "LOCAL_WORLD_SIZE": str(len(layout.ranks[node])),
        "MASTER_ADDR": layout.addresses[0],
        "MASTER_PORT": str(layout.master_port),
    }


def of_rank(base: Mapping[bytes, bytes], spec: Spec, layout: Layout, node: int, rank: int) -> dict[bytes, bytes]:
    """A rank's whole environment. `base` is what setup has left, with the scheduler's variables for this rank."""
    given = {name.decode(errors="replace"): value.decode(errors="surrogateescape") for name, value in base.items()}
    own = frameworks.Rank(spec, layout, node, rank, given)
    needs = frameworks.needs_of(own)
    variables = {name: value for name, value in {**_threads(own), **needs.defaults}.items() if name not in given}
    if variables:
        variables[_DEFAULTS] = json.dumps(variables)
    variables["RANK"] = str(rank)
    # Frameworks take LOCAL_RANK as a sign that their ranks have been started for them.
    if layout.world_size > 1 or "procs" in spec:
        variables["LOCAL_RANK"] = str(own.local_number)
    whole = environment({**variables, **needs.fixed}, base)
    for name in needs.unset:
        whole.pop(as_bytes(name), None)
    return whole


def _threads(rank: frameworks.Rank) -> dict[str, str]:
    """Left alone, each of a node's ranks would start a thread for every CPU."""
    procs = len(rank.layout.ranks[rank.node])
    if procs == 1:
        return {}
    allocated = rank.environment.get("SLURM_CPUS_ON_NODE", "")
    cpus = int(allocated) if allocated.isdecimal() else rank.spec.get("resources", {}).get("cpus")
    return {"OMP_NUM_THREADS": str(max(1, (cpus or len(os.sched_getaffinity(0))) // procs))}
