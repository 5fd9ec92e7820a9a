"""What the application master and the containers have in common: a run rebuilt in the container's own folder."""

from __future__ import annotations

import json
import math
import os
import sys
import time
from pathlib import Path
from typing import IO, Callable, TypeVar

from ...._job.types import Intent
from ...._store.store import Run, Store
from .. import staging
from ..hdfs import Hdfs
from ..http_client import open_url
from ..types import StagedRun, StagedSecrets
from ..web import Body, Silence
from ..wire.protocol import Resource
from ..wire.tokens import read_credentials, url_text
from . import links

_T = TypeVar("_T")
# As long as Hadoop's own clients wait for a ResourceManager.
TIMEOUT = 900


class ContainerRun(Run):
    """Its secrets come from HDFS, and never touch the node's disk."""

    secret_parts: StagedSecrets

    def secrets(self) -> dict[str, str]:
        return dict(self.secret_parts["values"])

    def gang_keys(self) -> list[str]:
        return [self.secret_parts["gang_key"]]


class ContainerContext:
    def __init__(self) -> None:
        self.described: StagedRun = json.loads(Path(staging.INTENT).read_bytes())
        self.host = os.environ["NM_HOST"]
        self.tokens = read_credentials(Path(os.environ["HADOOP_TOKEN_FILE_LOCATION"]).read_bytes())
        self.run = _rebuilt(self.described["intent"], self.described["number"])
        self.timeouts = self.run.intent["site"]["timeouts"]
        settings = self.run.intent["yarn"]
        identity = {"user.name": settings["user"]}
        if settings["auth"] == "kerberos":
            token = next(token for token in self.tokens.values() if token.kind == "HDFS_DELEGATION_TOKEN")
            identity = {"delegation": url_text(token)}
        self.staging = staging.Staging(Hdfs(self.described["webhdfs"], self._open, identity), self.described["folder"])
        self._authorities = str(Path(staging.AUTHORITIES).absolute())
        # A master that hangs on one of HDFS and YARN must get back to the other before it counts as cut off.
        self.longest_call = self.timeouts["silence"] * 2 / 3

    def resources(self) -> dict[str, Resource]:
        return {
            **self.staging.resources(self.described["file_system"]),
            **links.resources_of(self.described["links"]),
            **{name: Resource(*each) for name, each in self.described["environments"].items()},
        }

    def read_secrets(self) -> None:
        self.run.secret_parts = self.staging.read_json(self.staging.code(staging.SECRETS), StagedSecrets)

    def seconds_left(self) -> float:
        """Until the job has to stop for the sake of its HDFS token."""
        deadline = self.described["deadline"]
        return deadline - time.time() if deadline else math.inf

    def _open(self, method: str, url: str, body: Body, headers: dict[str, str]) -> IO[bytes]:
        timeout = self.longest_call / len(self.described["webhdfs"])
        return open_url(method, url, body, headers, timeout=timeout, authorities=self._authorities)


def with_retries(call: Callable[[], _T], timeout: float, meanwhile: Callable[[], object] = lambda: None) -> _T:
    deadline = time.monotonic() + timeout
    while True:
        try:
            return call()
        except Silence:
            if time.monotonic() >= deadline:
                raise
        meanwhile()
        time.sleep(1)


def _rebuilt(intent: Intent, number: int) -> ContainerRun:
    here = Path.cwd()
    store = Store(str(here / "store"))
    store.create()
    if intent["snapshot"]:
        store.snapshot_archive(intent["snapshot"]).symlink_to(here / staging.SNAPSHOT)
    own: Intent = {**intent, "python": sys.executable, "runtime": str(here / staging.RUNTIME)}
    if "environments" in intent:
        own["environments"] = {
            name: {**each, "path": str(here / staging.environment(name))}
            for name, each in intent["environments"].items()
        }
    if intent["is_scratch"]:
        own["data_root"], own["job_dir"] = str(here / "data"), str(here / "data" / intent["name"])
    run = ContainerRun(store.job("yarn", intent["name"]).run(number).path)
    run.publish("intent", own)
    if "_attachment" in intent["spec"]:
        run.attachment.symlink_to(here / staging.ATTACHMENT)
    return run
