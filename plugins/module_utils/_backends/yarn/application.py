"""A job as a YARN application. Nothing here talks to the cluster."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from urllib.parse import quote

from ..._job import memory
from ..._job.matrix import is_sweep
from ..._job.types import Intent, Spec, YarnBlock
from ..._store.store import Run
from ..base import Refused
from .resource_manager import Offer
from .staging import RUNTIME, STARTER
from .wire.protocol import Demand, Resource
from .wire.tokens import from_url_text

DEFAULT_MEMORY_MB = 2048
_MASTER_MEMORY_MB = 256
# Each running point costs the master two threads and a few files.
_MOST_GANGS = 500


def check_job(spec: Spec, is_scratch: bool) -> None:
    if spec["if_active"] == "queue" and is_sweep(spec):
        raise Refused(
            "if_active: on YARN, a queued sweep would repeat the points of the run ahead. Use attach or replace."
        )
    for field in ("checkpoint", "resume"):
        if is_scratch and spec.get(field):
            raise Refused(
                f"{field}: on YARN, JOB_DIR is scratch space that ends with its container. "
                "Set jobyard_data to a mount that the target and all nodes share."
            )


def demand_of(run: Run) -> Demand:
    """For its next attempt."""
    intent, memory_mb = run.intent, memory.next_size(run) or DEFAULT_MEMORY_MB
    resources = intent["spec"].get("resources", {})
    return Demand(memory_mb, resources.get("cpus", 1), resources.get("gpus", 0), intent["yarn"].get("node_label"))


def gangs_at_once(intent: Intent) -> int:
    return min(len(intent.get("tasks", [0])), intent["spec"].get("parallel", _MOST_GANGS), _MOST_GANGS)


def check_fit(demand: Demand, offer: Offer) -> None:
    """The ResourceManager would object only once the master runs, and would ignore GPUs if it has none."""
    for field, wanted, most, unit in (
        ("memory", demand.memory_mb, offer.memory_mb, "M"),
        ("cpus", demand.vcores, offer.vcores, ""),
        ("gpus", demand.gpus, offer.gpus, ""),
    ):
        if wanted > most:
            raise Refused(
                f"resources.{field}: {wanted}{unit} is more than YARN's maximum of {most}{unit} for a container here."
            )


def starter(python: str) -> bytes:
    return f'exec {shlex.quote(python)} -IS {RUNTIME} "$@"\n'.encode()


def command(role: str, *numbers: int) -> str:
    """A NodeManager pastes this into a script unescaped, so it holds no text of the user's."""
    return " ".join(["exec /bin/sh", STARTER, role, *map(str, numbers), "1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"])


def submission(intent: Intent, resources: dict[str, Resource], hdfs_token: str | None) -> dict[str, object]:
    container: dict[str, object] = {
        # glibc would reserve 64 MiB for each of several threads, and NodeManagers limit virtual memory.
        "commands": {"command": f"MALLOC_ARENA_MAX=1 {command('yarn-master')}"},
        "local-resources": _entries({name: _local_resource(each) for name, each in resources.items()}),
    }
    if hdfs_token:
        # Hadoop's input formats look for it under the name of its service.
        container["credentials"] = {"tokens": _entries({from_url_text(hdfs_token).service: hdfs_token})}
    return {
        "application-name": intent["name"],
        "application-tags": {"tag": [f"jobyard-{intent['key']}"]},
        "am-container-spec": container,
        "resource": {"memory": _MASTER_MEMORY_MB * (3 if is_sweep(intent["spec"]) else 1), "vCores": 1},
        "max-app-attempts": 1 + intent["spec"].get("retry", {}).get("lost", 0),
        **_placement(intent["yarn"]),
    }


def trial(name: str, settings: YarnBlock) -> dict[str, object]:
    """An application for the same queue and label that starts nothing."""
    return {
        "application-name": f"jobyard's check for {name}",
        "am-container-spec": {"commands": {"command": "true"}},
        "resource": {"memory": _MASTER_MEMORY_MB, "vCores": 1},
        "max-app-attempts": 1,
        **_placement(settings),
    }


def _placement(settings: YarnBlock) -> dict[str, object]:
    optional = {
        "queue": settings.get("queue"),
        "priority": settings.get("priority"),
        "am-container-node-label-expression": settings.get("node_label"),
    }
    return {"application-type": "jobyard", **{key: value for key, value in optional.items() if value is not None}}


def _entries(mapping: Mapping[str, object]) -> dict[str, object]:
    return {"entry": [{"key": key, "value": value} for key, value in mapping.items()]}


def _local_resource(resource: Resource) -> dict[str, object]:
    where = {"resource": quote(resource.url, safe="/:"), "type": "FILE", "visibility": "APPLICATION"}
    return {**where, "size": resource.size, "timestamp": resource.timestamp}
