"""A run's private folder in HDFS, where the target, the application master and the containers meet.

code/       what the run needs in order to start, and its secrets; deleted when it ends
record/     each master's claim and ledger, the cancel marker and the outcome
attempt-N/  the log, the gang's members, and each node's outputs; for a sweep's point, under task-I/
"""

from __future__ import annotations

import json
from typing import TypeVar, cast

from ..._job.typed import Declared, without
from ..._job.types import Timeouts
from ..._store import files
from ..._store.store import Run
from .hdfs import FileStatus, Hdfs
from .wire.protocol import Resource

RUNTIME, STARTER, INTENT, SNAPSHOT, SECRETS = "runtime.pyz", "start.sh", "run.json", "snapshot.tar.gz", "secrets.json"
AUTHORITIES, ATTACHMENT = "authorities.pem", "attachment"
CANCELLED_POINTS = "cancelled-points-"  # The beginning of a part's name.

_Content = TypeVar("_Content", bound=Declared)


def environment(name: str) -> str:
    """Its name in a container."""
    return f"environment-{name}"


def claim_of(master: int) -> str:
    """An empty one says that no further master may come. Any tells the master before it to stop."""
    return f"master-{master}"


def parts_in(record: dict[str, FileStatus]) -> set[str]:
    """The names of the parts and ledgers."""
    return {name.partition(".")[0] for name in record}


def as_json(content: Declared) -> bytes:
    return json.dumps({**content, "format": files.FORMAT}).encode()


def fence_seconds(timeouts: Timeouts) -> int:
    """How long the processes of an attempt may go on after its master has learned that it must stop."""
    return timeouts["stop"] + 3


class Staging:
    def __init__(self, hdfs: Hdfs, folder: str) -> None:
        self.hdfs = hdfs
        self.folder = folder

    def code(self, name: str = "") -> str:
        return f"{self.folder}/code/{name}".rstrip("/")

    def extra(self, name: str) -> str:
        return self.code(f"extras/{name}")

    def of(self, part: Run) -> Staging:
        """Where the attempts of a run or of a point are."""
        return self if part.task is None else Staging(self.hdfs, f"{self.folder}/task-{part.task}")

    def ledger(self, master: int) -> str:
        return f"{self.folder}/record/ledger-{master}"

    def log(self, attempt: int) -> str:
        return f"{self.folder}/attempt-{attempt}/log"

    def members(self, attempt: int) -> str:
        return f"{self.folder}/attempt-{attempt}/seats.json"

    def outputs(self, attempt: int, node: int | None = None) -> str:
        return f"{self.folder}/attempt-{attempt}/outputs" + ("" if node is None else f"/{node}.tar")

    def nodes_with_outputs(self, attempt: int) -> set[int]:
        return {int(name[:-4]) for name in self.hdfs.listing(self.outputs(attempt)) if name.endswith(".tar")}

    def resources(self, file_system: str) -> dict[str, Resource]:
        """What a NodeManager is to copy into a container. Secrets are read straight from HDFS instead."""
        return {
            name: Resource(file_system + self.code(name), status["length"], status["modificationTime"])
            for name, status in self.hdfs.listing(self.code()).items()
            if name != SECRETS and status["type"] == "FILE"
        }

    def record(self) -> dict[str, FileStatus]:
        return self.hdfs.listing(f"{self.folder}/record")

    def parts(self) -> set[str]:
        return parts_in(self.record())

    def read(self, part: str, kind: type[_Content]) -> _Content:
        return self.read_json(f"{self.folder}/record/{part}.json", kind)

    def read_json(self, path: str, kind: type[_Content]) -> _Content:
        try:
            return without(cast(_Content, json.loads(self.hdfs.read(path))), ["format"])
        except (ValueError, AttributeError) as error:
            raise files.UnreadableRecord(f"{path} in HDFS cannot be read ({error})") from None

    def publish(self, part: str, content: _Content) -> _Content:
        """Write a part unless it exists, and return the one that stands. Safe to repeat."""
        is_first = self.hdfs.write(f"{self.folder}/record/{part}.json", as_json(content))
        return content if is_first else self.read(part, type(content))

    def clear_code(self) -> None:
        self.hdfs.delete(self.code())

    def delete(self) -> None:
        self.hdfs.delete(self.folder)
