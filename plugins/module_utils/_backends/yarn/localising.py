"""Getting a job's archives and files to where NodeManagers can fetch them."""

from __future__ import annotations

import tempfile
from collections import Counter
from typing import IO
from urllib.parse import urlsplit

from ..._store import snapshots
from ..._store.store import Run, target_path
from ..base import Refused
from .cluster import Cluster
from .extras import Extra, extras_of
from .hdfs import FileStatus
from .types import Link
from .wire.protocol import Resource


def passing_through(run: Run) -> list[str]:
    """The snapshot's members that are not for JOB_DIR."""
    return [each.name_in_snapshot for each in _for_yarn(run) if each.place == "controller"]


def check_names(run: Run) -> None:
    extras = extras_of(run.intent["spec"])
    counts = Counter(each.name for each in extras)
    for extra in extras:
        if counts[extra.name] > 1:
            raise Refused(f"yarn.{extra.key}: two entries are named {extra.name}. Give one another with PATH#NAME.")


def check_sources(run: Run, cluster: Cluster) -> None:
    """A predecessor, a run ahead or a hook may yet make them."""
    spec = run.intent["spec"]
    if spec.get("after") or spec["if_active"] == "queue" or "before_submit" in spec.get("hooks", {}):
        return
    for extra in _for_yarn(run):
        if extra.place == "hdfs":
            _status(cluster, extra, _path_in(cluster.configuration.file_system(), extra))
        elif extra.place == "target":
            _opened(run, extra).close()


def stage(run: Run, cluster: Cluster) -> list[Link]:
    extras = _for_yarn(run)
    if extras and run.intent["snapshot"]:
        with snapshots.read(run.job.store, run.intent["snapshot"]) as snapshot:
            shipped = {member.name.partition("/")[0] for member in snapshot.members}
        for extra in (each for each in extras if each.name in shipped):
            raise Refused(f"yarn.{extra.key}: workdir has {extra.name} too. Choose another name with PATH#NAME.")
    return [
        Link(name=extra.name, resource=_resource(run, cluster, extra, number)) for number, extra in enumerate(extras)
    ]


def _for_yarn(run: Run) -> list[Extra]:
    return [each for each in extras_of(run.intent["spec"]) if each.is_archive or each.place != "controller"]


def _resource(run: Run, cluster: Cluster, extra: Extra, number: int) -> Resource:
    file_system = cluster.configuration.file_system()
    if extra.place == "hdfs":
        path = _path_in(file_system, extra)
    else:
        path = cluster.staging.extra(f"{number}{extra.ending}")  # WebHDFS's redirects would mangle some names.
        with _opened(run, extra) as file:
            cluster.hdfs.write(path, file)
    status = _status(cluster, extra, path)
    size, timestamp = status["length"], status["modificationTime"]
    return Resource(file_system + path, size, timestamp, extra.is_archive, is_cached=extra.place == "hdfs")


def _status(cluster: Cluster, extra: Extra, path: str) -> FileStatus:
    status = cluster.hdfs.status(path)
    if not status or status["type"] != "FILE":
        raise Refused(f"yarn.{extra.key}: {extra.path} is not a file in HDFS.")
    return status


def _path_in(file_system: str, extra: Extra) -> str:
    rest = extra.path[len("hdfs:") :]
    authority, _, path = rest[2:].partition("/") if rest.startswith("//") else ("", "", rest[1:])
    own = urlsplit(file_system).netloc
    if authority and {authority, f"{authority}:8020"}.isdisjoint({own, f"{own}:8020"}):
        raise Refused(f"yarn.{extra.key}: {extra.path} is not on the cluster's own file system, {file_system}.")
    return f"/{path}"


def _opened(run: Run, extra: Extra) -> IO[bytes]:
    if extra.place == "target":
        try:
            return target_path(extra.path).open("rb")
        except OSError as error:
            raise Refused(
                f"yarn.{extra.key}: {extra.path} on the target: {error.strerror}. "
                "For a file on the controller, write its path from the job file."
            ) from None
    file = tempfile.TemporaryFile(dir=run.job.store.path)  # noqa: SIM115
    with snapshots.read(run.job.store, run.intent["snapshot"] or "") as snapshot:
        (member,) = [each for each in snapshot.members if each.name == extra.name_in_snapshot]
        file.writelines(snapshot.pieces(member))
    file.flush()
    return file
