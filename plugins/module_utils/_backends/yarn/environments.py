"""A run's environments, which the nodes cannot see in the store. Each is packed into HDFS once, and YARN localises it.

environment-BUILD/packed.tar.gz
environment-BUILD/run-KEY/       empty; one for each run that uses it
"""

from __future__ import annotations

import tempfile
from pathlib import Path

from ..._environments.registry import ENVIRONMENTS
from ..._job.types import Prepared
from ..._store.store import Run
from ..base import Unavailable
from . import staging
from .cluster import Cluster
from .wire.protocol import Resource

_PACKED = "packed.tar.gz"


def _folder(cluster: Cluster, prepared: Prepared) -> str:
    """A build's folder has a random name."""
    return f"{cluster.staging_root()}/environment-{Path(prepared['path']).name}"


def stage(run: Run, cluster: Cluster) -> dict[str, Resource]:
    """By their names in a container."""
    resources, hdfs = {}, cluster.hdfs
    for name, prepared in run.intent.get("environments", {}).items():
        folder = _folder(cluster, prepared)
        path = f"{folder}/{_PACKED}"
        hdfs.make_private_folder(folder)
        hdfs.make_private_folder(f"{folder}/run-{run.intent['key']}")
        if not hdfs.status(path):
            with tempfile.TemporaryFile(dir=run.job.store.path) as file:
                ENVIRONMENTS[name].pack(Path(prepared["path"]), file)
                file.flush()
                hdfs.write(path, file)
        status = hdfs.status(path)
        if not status:
            raise Unavailable(f"{path} was deleted from HDFS during the submit. Submit again.")
        url, size, timestamp = cluster.configuration.file_system() + path, status["length"], status["modificationTime"]
        resources[staging.environment(name)] = Resource(url, size, timestamp, is_archive=True, is_cached=True)
    return resources


def discard(run: Run, cluster: Cluster) -> None:
    """Each goes with the last run that has used it."""
    for prepared in run.intent.get("environments", {}).values():
        folder = _folder(cluster, prepared)
        cluster.hdfs.delete(f"{folder}/run-{run.intent['key']}")
        if not cluster.hdfs.listing(folder).keys() - {_PACKED}:
            cluster.hdfs.delete(folder)
