"""A run's cluster, as the target reaches it."""

from __future__ import annotations

from functools import cached_property, partial

from ..._job.types import YarnBlock
from ..._store.store import Run
from .hdfs import Hdfs
from .http_client import open_url
from .resource_manager import ResourceManager
from .staging import Staging
from .types import Application


class Services:
    def __init__(self, settings: YarnBlock) -> None:
        self._settings = settings
        self.has_kerberos = settings["auth"] == "kerberos"
        opener = partial(open_url, self.has_kerberos)
        identity = {} if self.has_kerberos else {"user.name": settings["user"]}
        self.manager = ResourceManager(settings["resource_managers"], opener, identity)
        self.hdfs = Hdfs(settings["webhdfs"], opener, identity)


class Cluster(Services):
    def __init__(self, run: Run, settings: YarnBlock | None = None) -> None:
        super().__init__(settings or run.intent["yarn"])
        self._run = run

    @cached_property
    def staging(self) -> Staging:
        run = self._run
        folder = (run.read("application", Application) or {}).get("folder")
        if not folder:
            root = self._settings.get("staging") or f"{self.hdfs.home()}/.jobyard"
            folder = f"{root.rstrip('/')}/{run.intent['name']}-{run.number}-{run.intent['key']}"
        return Staging(self.hdfs, folder)
