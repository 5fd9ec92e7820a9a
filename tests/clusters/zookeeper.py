"""Debian's ZooKeeper, alone on loopback. It is no target, so it has DIR/address in place of an inventory."""

from __future__ import annotations

from pathlib import Path

from cluster import Cluster, Unsupported, program
from jvm import OPTIONS

JARS = [Path("/usr/share/java", name) for name in ("zookeeper.jar", "slf4j-simple.jar")]


def up(cluster: Cluster) -> None:
    if not all(jar.exists() for jar in JARS):
        raise Unsupported("libzookeeper-java is not installed; run tests/clusters/install as root")
    port = cluster.reserve_port()
    settings = {"dataDir": cluster.scratch / "data", "clientPortAddress": "127.0.0.1", "clientPort": port}
    config = cluster.write("etc/zoo.cfg", "".join(f"{key}={value}\n" for key, value in settings.items()))
    java = [program("java"), *OPTIONS, "-Dzookeeper.forceSync=no", "-cp", ":".join(map(str, JARS))]
    # The container manager is the last part to start.
    cluster.start("zookeeper", [*java, "org.apache.zookeeper.server.ZooKeeperServerMain", config], "checkIntervalMs")
    cluster.write("address", f"127.0.0.1:{port}")
