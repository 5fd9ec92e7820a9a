"""What jobyard needs of Hadoop's own configuration, so that the inventory need not repeat it."""

from __future__ import annotations

import ipaddress
import socket
from collections.abc import Mapping
from urllib.parse import urlsplit

from ..._machine import hadoop_conf
from ..base import Refused

_RM = "yarn.resourcemanager"
_LCE = "yarn.nodemanager.linux-container-executor"
_ANY_ADDRESS = "0.0.0.0"
_FILES = ("core-site.xml", "hdfs-site.xml", "yarn-site.xml")


def of_client(environment: Mapping[str, str]) -> Configuration | None:
    """That of the Hadoop client on this machine."""
    folder = hadoop_conf.folder_in(environment)
    properties = folder and hadoop_conf.properties(environment, *(folder / name for name in _FILES))
    return Configuration(properties) if properties else None


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.partition(".")[0] == "localhost"
    return address.is_loopback or address.is_unspecified


class Configuration:
    """A client's files leave out what is at its default, so the defaults here are Hadoop's."""

    def __init__(self, properties: Mapping[str, str], manager_host: str = "localhost") -> None:
        """`manager_host` stands in for a ResourceManager that listens on every address."""
        self.properties = properties
        self._manager_host = manager_host

    def file_system(self) -> str:
        url = self.properties.get("fs.defaultFS", self.properties.get("fs.default.name", "file:///"))
        if not url.startswith("hdfs://"):
            raise Refused(f"The cluster's fs.defaultFS is {url}, and jobyard needs hdfs:// there.")
        return url.rstrip("/")

    def has_kerberos(self) -> bool:
        return self.properties.get("hadoop.security.authentication", "").lower() == "kerberos"

    def resource_managers(self) -> list[str]:
        is_tls = self.properties.get("yarn.http.policy", "").upper() == "HTTPS_ONLY"
        scheme, service, port = ("https", "webapp.https", 8090) if is_tls else ("http", "webapp", 8088)
        return [f"{scheme}://{host}:{own}" for host, own in self._manager_addresses(service, port)]

    def schedulers(self) -> list[tuple[str, int]]:
        return self._manager_addresses("scheduler", 8030)

    def name_nodes(self) -> list[str]:
        """Their web addresses."""
        has_tls = "HTTPS" in self.properties.get("dfs.http.policy", "").upper()
        scheme, port = ("https", 9871) if has_tls else ("http", 9870)
        service, members = urlsplit(self.file_system()).netloc, [""]
        if service in self._list("dfs.nameservices"):
            members = [f".{service}.{each}" for each in self._list(f"dfs.ha.namenodes.{service}")] or [f".{service}"]
        addresses = []
        for member in members:
            rpc_host = self.properties.get(f"dfs.namenode.rpc-address{member}", service).partition(":")[0]
            given = self.properties.get(f"dfs.namenode.{scheme}-address{member}")
            given = given or self.properties.get(f"dfs.namenode.{scheme}-address", _ANY_ADDRESS)
            addresses.append("{}://{}:{}".format(scheme, *_host_and_port(given, rpc_host, port)))
        return addresses

    def memory_unit(self) -> int:
        """In MiB, what a container's size is rounded up to a multiple of."""
        keys = ["yarn.scheduler.minimum-allocation-mb"]
        if self.properties.get(f"{_RM}.scheduler.class", "").endswith("FairScheduler"):
            keys = ["yarn.resource-types.memory-mb.increment-allocation", "yarn.scheduler.increment-allocation-mb"]
        given = next(filter(None, map(self.properties.get, keys)), "1024")
        return max(1, int(given.rstrip("GMi ")) * (1024 if "G" in given else 1))

    def has_containers_of_daemons(self) -> bool:
        """Whether containers run under the NodeManagers' own account."""
        return "LinuxContainerExecutor" not in self.properties.get("yarn.nodemanager.container-executor.class", "")

    def account_under_linux_executor(self, user: str) -> str:
        is_limited = self.properties.get(f"{_LCE}.nonsecure-mode.limit-users", "true").lower() == "true"
        shared = self.properties.get(f"{_LCE}.nonsecure-mode.local-user", "nobody")
        return shared if is_limited and not self.has_kerberos() else user

    def token_renewer(self) -> str:
        return self.properties.get(f"{_RM}.principal", "").replace("_HOST", self._manager_host)

    def token_service(self) -> str:
        """The name under which Hadoop's own HDFS client looks for its token."""
        host, _, port = urlsplit(self.file_system()).netloc.partition(":")
        if host in self._list("dfs.nameservices"):
            return f"ha-hdfs:{host}"
        uses_ip = self.properties.get("hadoop.security.token.service.use_ip", "true").lower() == "true"
        return f"{socket.gethostbyname(host) if uses_ip else host.lower()}:{port or 8020}"

    def _manager_addresses(self, service: str, port: int) -> list[tuple[str, int]]:
        is_pair = self.properties.get(f"{_RM}.ha.enabled", "").lower() == "true"
        addresses = []
        for member in [f".{each}" for each in self._list(f"{_RM}.ha.rm-ids")] if is_pair else [""]:
            host = self.properties.get(f"{_RM}.hostname{member}", _ANY_ADDRESS)
            given = self.properties.get(f"{_RM}.{service}.address{member}", host)
            addresses.append(_host_and_port(given, self._manager_host if host == _ANY_ADDRESS else host, port))
        return addresses

    def _list(self, key: str) -> list[str]:
        return self.properties.get(key, "").replace(",", " ").split()


def _host_and_port(address: str, host: str, port: int) -> tuple[str, int]:
    given_host, _, given_port = address.partition(":")
    return host if given_host == _ANY_ADDRESS else given_host, int(given_port or port)
