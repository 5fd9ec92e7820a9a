"""What a host has that its inventory entry should name, for `jobyard init`. Nothing is written there."""

from __future__ import annotations

import os
import platform
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from .._backends.registry import BACKENDS
from .._job.messages import DetectReply, Scratch
from .._job.types import Site
from .._machine import login
from .._store.store import Store

_SCRATCH_VARIABLES = ("SCRATCH", "PSCRATCH", "SCRATCH_DIR", "SCRATCHDIR")
_SCRATCH_ROOTS = ("/scratch", "/scratch/users", "/scratch/user")
_NETWORK_FILE_SYSTEM = re.compile(r"(fuse\.)?(nfs4?|lustre|gpfs|beegfs|ceph|panfs|wekafs|glusterfs|dvs)")
_MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs")


def detect(site: Site, host: str, user: str) -> DetectReply:
    environment = login.environment_of(site, host)
    found = {name: each.detect(site, user) for name, each in BACKENDS.items()}
    return {
        "python": f"{platform.python_version()} at {sys.executable}",
        "backends": {name: each for name, each in found.items() if each},
        "scratch": _scratch(environment, user),
        "has_job_dirs": any((Store(site.get("home")).path / "data").glob("*/*")),
    }


def _scratch(environment: Mapping[str, str], user: str) -> Scratch | None:
    named = {f"${name}": environment[name] for name in _SCRATCH_VARIABLES if environment.get(name)}
    usual = {f"{root}/{user}": f"{root}/{user}" for root in _SCRATCH_ROOTS}
    for typed, path in {**named, **usual}.items():
        # In a folder that is everybody's, the name `jobyard` may be another user's.
        is_own = os.path.isabs(path) and os.path.isdir(path) and os.stat(path).st_uid == os.geteuid()
        if is_own and os.access(path, os.W_OK | os.X_OK) and _file_system_of(path) not in _MEMORY_FILE_SYSTEMS:
            is_beside_home = os.stat(path).st_dev == Path.home().stat().st_dev
            is_shared = is_beside_home or bool(_NETWORK_FILE_SYSTEM.fullmatch(_file_system_of(path)))
            return {"typed": typed, "path": path, "is_shared": is_shared}
    return None


def _file_system_of(path: str) -> str:
    real = Path(os.path.realpath(path))
    rows = (line.split() for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines())
    kinds = {row[1].replace("\\040", " "): row[2] for row in rows}  # A later mount hides an earlier one.
    return next((kinds[str(each)] for each in (real, *real.parents) if str(each) in kinds), "")
