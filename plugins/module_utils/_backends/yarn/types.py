"""What a run on YARN keeps in the store and in HDFS, beside the usual parts."""

from __future__ import annotations

from ..._job.typed import TypedDict
from ..._job.types import Intent
from .wire.protocol import Resource


class Application(TypedDict, total=False):
    """Empty if the run was given up before anything was sent."""

    id: str
    folder: str  # In HDFS.
    deadline: float  # Under Kerberos, when the job has to stop.


class Link(TypedDict):
    """An archive or file that each NodeManager fetches."""

    name: str  # In JOB_DIR.
    resource: Resource


class StagedRun(TypedDict):
    """All that the master and the containers are told."""

    intent: Intent
    number: int
    folder: str
    file_system: str
    schedulers: list[tuple[str, int]]
    webhdfs: list[str]
    deadline: float | None
    environments: dict[str, Resource]  # By their names in a container.
    links: list[Link]


class StagedSecrets(TypedDict):
    values: dict[str, str]
    gang_key: str


class Members(TypedDict):
    """Where an attempt's containers find each other and their leader."""

    hosts: list[str]
    master: str
    port: int
    listens_on: str


class CancelledPoints(TypedDict):
    indices: list[int]
