"""A job as a YARN application. Nothing here talks to the cluster."""

from __future__ import annotations

import shlex
import socket
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from ..._job import memory
from ..._job.matrix import is_sweep
from ..._job.types import Intent, Spec
from ..._store.store import Run
from ..base import Refused
from .resource_manager import Offer
from .staging import RUNTIME, STARTER
from .wire.protocol import Demand, Resource

_DEFAULT_MEMORY_MB = 2048
_MASTER_MEMORY_MB = 256
# Each running point costs the master two threads and a few files.
_MOST_GANGS = 500
_RM = "yarn.resourcemanager"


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
    intent, memory_mb = run.intent, memory.next_size(run) or _DEFAULT_MEMORY_MB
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
                f"resources.{field}: {wanted}{unit} is more than the cluster's maximum of {most}{unit} for a container."
            )


def starter(python: str) -> bytes:
    return f'exec {shlex.quote(python)} -IS {RUNTIME} "$@"\n'.encode()


def command(role: str, *numbers: int) -> str:
    """A NodeManager pastes this into a script unescaped, so it holds no text of the user's."""
    return " ".join(["exec /bin/sh", STARTER, role, *map(str, numbers), "1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"])


def submission(intent: Intent, resources: dict[str, Resource], hdfs_token: str | None) -> dict[str, object]:
    settings = intent["yarn"]
    container: dict[str, object] = {
        # glibc would reserve 64 MiB for each of several threads, and NodeManagers limit virtual memory.
        "commands": {"command": f"MALLOC_ARENA_MAX=1 {command('yarn-master')}"},
        "local-resources": _entries({name: _local_resource(each) for name, each in resources.items()}),
    }
    if hdfs_token:
        container["credentials"] = {"tokens": _entries({"hdfs": hdfs_token})}
    optional = {
        "queue": settings.get("queue"),
        "priority": settings.get("priority"),
        "am-container-node-label-expression": settings.get("node_label"),
    }
    return {
        "application-name": intent["name"],
        "application-type": "jobyard",
        "application-tags": {"tag": [f"jobyard-{intent['key']}"]},
        "am-container-spec": container,
        "resource": {"memory": _MASTER_MEMORY_MB * (3 if is_sweep(intent["spec"]) else 1), "vCores": 1},
        "max-app-attempts": 1 + intent["spec"].get("retry", {}).get("lost", 0),
        **{key: value for key, value in optional.items() if value is not None},
    }


def trial(intent: Intent) -> dict[str, object]:
    """An application for the same queue and label that starts nothing."""
    real = submission(intent, {}, None)
    return {
        **{key: value for key, value in real.items() if key != "application-tags"},
        "application-name": f"jobyard's check for {intent['name']}",
        "am-container-spec": {"commands": {"command": "true"}},
        "max-app-attempts": 1,
    }


def _entries(mapping: Mapping[str, object]) -> dict[str, object]:
    return {"entry": [{"key": key, "value": value} for key, value in mapping.items()]}


def _local_resource(resource: Resource) -> dict[str, object]:
    where = {"resource": quote(resource.url, safe="/:"), "type": "FILE", "visibility": "APPLICATION"}
    return {**where, "size": resource.size, "timestamp": resource.timestamp}


class Configuration:
    """What jobyard needs of the cluster's own configuration, so that the inventory need not repeat it."""

    def __init__(self, properties: dict[str, str], web_address: str) -> None:
        self._properties = properties
        self._web_host = urlsplit(web_address).hostname or ""
        self.file_system = properties.get("fs.defaultFS", "").rstrip("/")
        if not self.file_system.startswith("hdfs://"):
            raise Refused(f"The cluster's fs.defaultFS is {self.file_system}, and jobyard needs HDFS there.")

    def schedulers(self) -> list[tuple[str, int]]:
        is_pair = self._properties.get(f"{_RM}.ha.enabled", "").lower() == "true"
        members = [f".{each.strip()}" for each in self._properties[f"{_RM}.ha.rm-ids"].split(",")] if is_pair else [""]
        addresses = [self._properties[f"{_RM}.scheduler.address{each}"].rpartition(":") for each in members]
        return [(self._web_host if host == "0.0.0.0" else host, int(port)) for host, _, port in addresses]

    def token_renewer(self) -> str:
        return self._properties.get(f"{_RM}.principal", "").replace("_HOST", self._web_host)

    def token_service(self) -> str:
        """The name under which Hadoop's own HDFS client looks for its token."""
        host, _, port = urlsplit(self.file_system).netloc.partition(":")
        if host in map(str.strip, self._properties.get("dfs.nameservices", "").split(",")):
            return f"ha-hdfs:{host}"
        uses_ip = self._properties.get("hadoop.security.token.service.use_ip", "true").lower() == "true"
        return f"{socket.gethostbyname(host) if uses_ip else host.lower()}:{port or 8020}"
