"""A site for a scheduler that is unpacked and not installed: a login node `head`, and the nodes `n1` and `n2`.

It has a network of its own, which nothing else can reach, since such a scheduler tells its hosts apart by their names
and addresses. `nsenter --net=DIR/run/namespaces/net` leads into it.
"""

from __future__ import annotations

import os
import socket
from collections.abc import Mapping
from pathlib import Path

import containers
import mounts
import ssh
from cluster import Cluster, Unsupported, program, setting

NODES = ("n1", "n2")


def make(cluster: Cluster, scheduler: str, addresses: Mapping[str, str]) -> Path:
    """Move into the site's namespaces, where the scheduler's files are in /usr. Returns its unpacked packages."""
    unpacked = (mounts.ROOT / ".build/schedulers").resolve()
    if not (unpacked / "installed").exists():
        raise Unsupported(f"{scheduler} has not been fetched; run make setup")
    home = ssh.home(cluster, scheduler)
    cluster.add_user(home)
    mounts.unshare_network()
    socket.sethostname("head")
    cluster.run(program("ip"), "link", "set", "lo", "up")
    cluster.run(program("ip"), "address", "add", "127.0.0.2/8", "dev", "lo")
    for top in ("etc", "var"):
        (cluster.scratch / top).mkdir()
        mounts.overlay(cluster.scratch / top, f"/{top}", cluster.scratch / f"{top}-work")
    mounts.add_user(home, cluster.scratch)  # The overlay has hidden the account.
    mounts.underlay(unpacked / scheduler / "usr", "/usr")
    hosts = {"localhost": "127.0.0.1", **addresses}
    Path("/etc/hosts").write_text("".join(f"{address} {name}\n" for name, address in hosts.items()))
    cluster.publish_namespace()
    (cluster.dir / "run/namespaces").unlink(missing_ok=True)
    (cluster.dir / "run/namespaces").symlink_to(cluster.namespace.readlink().parent)
    return unpacked / scheduler


def serve_logins(cluster: Cluster, scheduler: str, **variables: object) -> None:
    path = [ssh.SESSION_PATH, *([containers.provide(cluster)] if setting("CONTAINERS", 0, range(2)) else [])]
    login = ssh.serve(cluster, {scheduler: "127.0.0.2"}, os.pathsep.join(map(str, path)), mounts.USER)[scheduler]
    cluster.write_inventory({"all": {"hosts": {scheduler: {**login, "jobyard_backend": scheduler, **variables}}}})


def named(host: str, *argv: str) -> list[str]:
    """A command line that runs under another host name."""
    return ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', host, *argv]
