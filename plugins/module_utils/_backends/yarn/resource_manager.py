"""The ResourceManager's REST interface."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from ..._job.typed import TypedDict
from .web import Denied, Opener, Service, Standby

_API = "/ws/v1/cluster"


class Offer(NamedTuple):
    """An unused application id, and the largest container that the cluster grants."""

    id: str
    memory_mb: int
    vcores: int
    gpus: int


class ApplicationReport(TypedDict, total=False):
    """What jobyard reads of one."""

    state: str
    queue: str
    diagnostics: str
    runningContainers: int
    finishedTime: int
    amContainerLogs: str


class ResourceManager:
    def __init__(self, addresses: list[str], opener: Opener, identity: dict[str, str]) -> None:
        self._service = Service("The ResourceManager", addresses, opener, identity)
        self._active: str | None = None

    def configuration(self) -> dict[str, str]:
        return {each["key"]: each["value"] for each in self._ask("GET", "/conf")["properties"]}

    def version(self) -> str:
        return str(self._ask("GET", f"{_API}/info")["clusterInfo"]["resourceManagerVersion"])

    def node_count(self, label: str | None) -> int:
        nodes = _as_list((self._ask("GET", f"{_API}/nodes")["nodes"] or {}).get("node"))
        labelled = [node for node in nodes if _labels(node) == set(filter(None, [label]))]
        return len({node["nodeHostName"] for node in labelled if node["state"] == "RUNNING"})

    def offer(self) -> Offer:
        answer = self._ask("POST", f"{_API}/apps/new-application")
        most = answer["maximum-resource-capability"]
        kinds = _as_list((most.get("resourceInformations") or {}).get("resourceInformation"))
        gpus = sum(int(kind["value"]) for kind in kinds if kind["name"] == "yarn.io/gpu")
        return Offer(answer["application-id"], int(most["memory"]), int(most["vCores"]), gpus)

    def submit(self, application: Mapping[str, object]) -> None:
        """Safe to repeat: the ResourceManager ignores an id that it has."""
        self._ask("POST", f"{_API}/apps", application)

    def report(self, application_id: str) -> ApplicationReport | None:
        """None if the application is not known."""
        # One that has just restarted answers before it has recovered its applications, so a miss is checked.
        for _ in range(2):
            try:
                return cast(ApplicationReport, self._ask("GET", f"{_API}/apps/{application_id}")["app"])
            except Denied as denial:
                if denial.java_class != "NotFoundException":
                    raise
        return None

    def kill(self, application_id: str) -> None:
        self._ask("PUT", f"{_API}/apps/{application_id}/state", {"state": "KILLED"})

    def _ask(self, method: str, path: str, content: Mapping[str, object] | None = None) -> dict[str, Any]:
        def ask(address: str) -> dict[str, Any]:
            was_active, self._active = self._active == address, None
            if not was_active:
                info = self._service.json("GET", self._service.url(f"{address}{_API}/info"))
                if info.get("clusterInfo", {}).get("haState") != "ACTIVE":
                    raise Standby
            answer = self._service.json(method, self._service.url(address + path), content)
            self._active = address
            return answer

        return self._service.on_active(ask)


def _as_list(value: Any) -> list[Any]:
    """Some releases write a list of one as its member."""
    return [value] if isinstance(value, (dict, str)) else list(value or [])


def _labels(node: dict[str, Any]) -> set[str]:
    return set(filter(None, _as_list(node.get("nodeLabels"))))
