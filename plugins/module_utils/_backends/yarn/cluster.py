"""A cluster as the target reaches it."""

from __future__ import annotations

import contextlib
import getpass
from functools import cached_property, partial
from urllib.parse import urlsplit

from ..._job.errors import Unreachable
from ..._job.types import Site, YarnBlock
from ..._machine import login
from ..._store.store import Run
from . import call_token, configuration
from .configuration import Configuration
from .hdfs import Hdfs
from .http_client import open_url
from .resource_manager import Offer, ResourceManager
from .staging import Staging
from .types import Application
from .web import Denied, Service

_TRANSFER_TRIES = 3
_NODE_TIMEOUT = 5  # A firewall may stand between the target and the nodes.


def settings_of(site: Site, block: YarnBlock, host: str) -> YarnBlock:
    """The job's block, over the inventory's, over the Hadoop client's. Addresses that none has stay missing."""
    given: YarnBlock = {**site["yarn"], **block}
    settings: YarnBlock = {"auth": "simple", "user": getpass.getuser()}
    if given.get("resource_managers") and given.get("webhdfs"):
        return {**settings, **given}
    environment = login.environment_of(site, host)
    client = configuration.of_client(environment)
    if client:
        settings["auth"] = "kerberos" if client.has_kerberos() else "simple"
        settings["user"] = environment.get("HADOOP_USER_NAME") or settings["user"]
        settings["resource_managers"] = client.resource_managers()
        settings["webhdfs"] = client.name_nodes()
    return {**settings, **given}


class Services:
    def __init__(self, settings: YarnBlock, site: Site, host: str) -> None:
        self.settings = settings
        self._site = site
        self._host = host
        self.has_kerberos = settings["auth"] == "kerberos"
        self._opener = opener = partial(open_url, has_kerberos=self.has_kerberos)
        self._identity = identity = {} if self.has_kerberos else {"user.name": settings["user"]}
        token = partial(call_token.token_for, " ".join(settings["webhdfs"])) if self.has_kerberos else None
        self.manager = ResourceManager(settings["resource_managers"], opener, identity)
        self.hdfs = Hdfs(settings["webhdfs"], opener, identity, _TRANSFER_TRIES, token)

    @cached_property
    def configuration(self) -> Configuration:
        """The ResourceManager's. Where only administrators may read that, the client's."""
        try:
            properties = self.manager.configuration()
        except Denied as denial:
            client = configuration.of_client(login.environment_of(self._site, self._host))
            if not client:
                mend = "jobyard needs its page /conf, or else HADOOP_CONF_DIR on the target"
                raise Denied(f"{denial} {mend}.") from None
            properties = dict(client.properties)
        return Configuration(properties, urlsplit(self.settings["resource_managers"][0]).hostname or "")

    def offer(self) -> Offer:
        """The scheduler goes by the queue's largest container, which may be less than the cluster's."""
        return self.within_queue(self.manager.offer(), self.settings.get("queue"))

    def within_queue(self, offer: Offer, queue: str | None) -> Offer:
        with contextlib.suppress(Denied):
            return self.manager.within_queue(offer, queue)
        return offer

    def webhdfs_for_nodes(self) -> list[str]:
        """On a node, `localhost` is not the NameNode that the target means by it."""
        given = self.settings["webhdfs"]
        others = [each for each in given if not configuration.is_loopback(each)]
        if others == given:
            return given
        try:
            # Its own fs.defaultFS names this one NameNode, and not the service with its standbys.
            own = Configuration({**self.hdfs.configuration(), "fs.defaultFS": self.configuration.file_system()})
        except Denied:
            own = self.configuration
        return list(dict.fromkeys([*others, *own.name_nodes()]))

    def runs_containers_as(self, account: str) -> bool:
        """Only a NodeManager knows. Where none can be asked, it is as on most sites: with Kerberos, as the user."""
        node = self.manager.some_node(self.settings.get("node_label"))
        if not node:
            return self.has_kerberos
        address = f"{urlsplit(self.settings['resource_managers'][0]).scheme}://{node}"
        service = Service("The NodeManager", [address], partial(self._opener, timeout=_NODE_TIMEOUT), self._identity)
        with contextlib.suppress(Unreachable, LookupError):
            own = Configuration(service.configuration(address))
            if not own.has_containers_of_daemons():
                return own.account_under_linux_executor(self.settings["user"]) == account
            runtime = service.json("GET", service.url(f"{address}/jmx", qry="java.lang:type=Runtime"))["beans"][0]
            return {"key": "user.name", "value": account} in runtime["SystemProperties"]
        return self.has_kerberos

    def staging_root(self) -> str:
        return (self.settings.get("staging") or f"{self.hdfs.home()}/.jobyard").rstrip("/")


class Cluster(Services):
    def __init__(self, run: Run, settings: YarnBlock | None = None) -> None:
        super().__init__(settings or run.intent["yarn"], run.intent["site"], run.intent["target"])
        self._run = run

    @cached_property
    def staging(self) -> Staging:
        run = self._run
        folder = (run.read("application", Application) or {}).get("folder")
        name = f"{run.intent['name']}-{run.number}-{run.intent['key']}"
        return Staging(self.hdfs, folder or f"{self.staging_root()}/{name}")
