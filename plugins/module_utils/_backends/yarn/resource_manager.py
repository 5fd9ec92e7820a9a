"""The ResourceManager's REST interface."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Callable, NamedTuple, TypeVar, cast

from ..._job.typed import TypedDict
from .web import Denied, Opener, Service, Standby

_T = TypeVar("_T")
_API = "/ws/v1/cluster"


class Offer(NamedTuple):
    """An unused application id, and the largest container that can be had."""

    id: str
    memory_mb: int
    vcores: int
    gpus: int


class ApplicationReport(TypedDict, total=False):
    """What jobyard reads of one."""

    state: str
    user: str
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
        return self._on_active(self._service.configuration)

    def version(self) -> str:
        return str(self._ask("GET", f"{_API}/info")["clusterInfo"]["resourceManagerVersion"])

    def node_count(self, label: str | None) -> int:
        return len({node["nodeHostName"] for node in self._nodes(label)})

    def some_node(self, label: str | None) -> str | None:
        """The web address of a NodeManager, without its scheme."""
        return next((str(node["nodeHTTPAddress"]) for node in self._nodes(label)), None)

    def _nodes(self, label: str | None) -> list[dict[str, Any]]:
        nodes = _as_list((self._ask("GET", f"{_API}/nodes")["nodes"] or {}).get("node"))
        return [node for node in nodes if node["state"] == "RUNNING" and _labels(node) == set(filter(None, [label]))]

    def offer(self) -> Offer:
        answer = self._ask("POST", f"{_API}/apps/new-application")
        return Offer(answer["application-id"], *_sizes(answer["maximum-resource-capability"]))

    def within_queue(self, offer: Offer, queue: str | None) -> Offer:
        """Without a name, it may be any queue. One that is made on demand is not listed yet."""
        queues = _largest_containers(self._ask("GET", f"{_API}/scheduler"))
        candidates = [sizes for path, sizes in queues if not queue or f".{path}".endswith(f".{queue}")]
        if not candidates:
            return offer
        memory_mb, vcores, gpus = map(max, zip(*candidates))
        gpus = gpus or offer.gpus  # Some releases list none for a queue.
        return Offer(offer.id, min(memory_mb, offer.memory_mb), min(vcores, offer.vcores), min(gpus, offer.gpus))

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
        return self._on_active(lambda address: self._service.json(method, self._service.url(address + path), content))

    def _on_active(self, action: Callable[[str], _T]) -> _T:
        def ask(address: str) -> _T:
            was_active, self._active = self._active == address, None
            if not was_active:
                info = self._service.json("GET", self._service.url(f"{address}{_API}/info"))
                if info.get("clusterInfo", {}).get("haState") != "ACTIVE":
                    raise Standby
            answer = action(address)
            self._active = address
            return answer

        return self._service.on_active(ask)


def _sizes(resource: dict[str, Any]) -> tuple[int, int, int]:
    kinds = _as_list((resource.get("resourceInformations") or {}).get("resourceInformation"))
    gpus = sum(int(kind["value"]) for kind in kinds if kind["name"] == "yarn.io/gpu")
    return int(resource["memory"]), int(resource["vCores"]), gpus


def _largest_containers(answer: Any) -> Iterator[tuple[str, tuple[int, int, int]]]:
    """By queue, from the tree of either the Capacity or the Fair Scheduler."""
    if isinstance(answer, dict) and "queueName" in answer:
        largest = answer.get("maximumAllocation") or answer.get("maxContainerAllocation")
        if largest:
            yield answer.get("queuePath") or answer["queueName"], _sizes(largest)
    if isinstance(answer, (dict, list)):
        for child in answer.values() if isinstance(answer, dict) else answer:
            yield from _largest_containers(child)


def _as_list(value: Any) -> list[Any]:
    """Some releases write a list of one as its member."""
    return [value] if isinstance(value, (dict, str)) else list(value or [])


def _labels(node: dict[str, Any]) -> set[str]:
    return set(filter(None, _as_list(node.get("nodeLabels"))))
