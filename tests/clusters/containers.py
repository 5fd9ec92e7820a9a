"""Apptainer and rootless Podman for a cluster's ordinary user, and a registry on loopback.

DIR/registry holds its address. The settings are changed only in the cluster's mount namespace.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import mounts
from cluster import Cluster, Unsupported, program

_FETCHED = mounts.ROOT / ".build/containers"
_UNIFIED_CGROUPS = "/sys/fs/cgroup/unified"


def provide(cluster: Cluster) -> Path:
    """Returns a folder for the user's PATH."""
    for name in ("podman", "crun", "newuidmap"):
        program(name)
    if not (_FETCHED / "installed").exists():
        raise Unsupported("Apptainer has not been fetched; run make setup")
    address = _start_registry(cluster)
    _set_up_podman(cluster, address)
    return (_FETCHED / "apptainer/bin").resolve()


def _start_registry(cluster: Cluster) -> str:
    address = f"127.0.0.1:{cluster.reserve_port()}"
    settings = f"""\
version: 0.1
storage: {{filesystem: {{rootdirectory: {cluster.scratch}/registry}}}}
http: {{addr: "{address}"}}
"""
    argv = [_FETCHED / "registry/usr/bin/docker-registry", "serve", cluster.write("etc/registry.yml", settings)]
    cluster.start("registry", argv, ready="listening on")
    cluster.write("registry", address)
    return address


def _set_up_podman(cluster: Cluster, registry: str) -> None:
    # crun refuses a machine that has both versions of cgroups.
    if os.path.ismount(_UNIFIED_CGROUPS):
        mounts.unmount(_UNIFIED_CGROUPS)
    for name in ("subuid", "subgid"):
        mounts.bind(cluster.write(f"etc/{name}", f"{mounts.USER}:7000000:65536\n"), f"/etc/{name}")
    settings = cluster.scratch / "containers"
    shutil.copytree("/etc/containers", settings)
    (settings / "registries.conf").write_text(f'[[registry]]\nlocation = "{registry}"\ninsecure = true\n')
    mounts.bind(settings, "/etc/containers")
    # Podman's state and locks go by the user's id, which all test clusters share.
    runtime = cluster.scratch / "run"
    runtime.mkdir(mode=0o700)
    os.chown(runtime, mounts.UID, mounts.UID)
    mounts.tmpfs(Path("/run/user"))
    Path(f"/run/user/{mounts.UID}").mkdir()
    mounts.bind(runtime, f"/run/user/{mounts.UID}")
    mounts.tmpfs(Path("/dev/shm"))
    Path("/dev/shm").chmod(0o1777)
