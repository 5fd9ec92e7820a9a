"""The environments on a target: which one a job gets, and where a new one is built."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import re
from functools import partial
from pathlib import Path
from typing import cast

from ..._job.types import Prepared, Resolved
from ..._store import files
from .. import once
from ..builder import Builder
from ..descriptor import Wanted
from . import contents, machine
from .inputs import PREFIX, RESOLUTION, Resolution

# Of the job's and the inventory's variables, these can change what is installed.
_INSTALLER_VARIABLE = re.compile(r"(UV|PIP|CONDA|MAMBA)_.*")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|\?\S*")


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def _name(wanted: Wanted) -> tuple[str, str]:
    """A folder is called INPUTS-SETTINGS-N. N counts up when one has other versions than a JOB_DIR, or is broken."""
    outer = {name: each["resolved"] for name, each in wanted.outer.items()}
    # Hosts that share a home need not be alike.
    host = [machine.platform(), None if outer else os.path.realpath(machine.python_of(wanted))]
    inputs = _digest(wanted.spec["_packages"], wanted.spec.get("python"), outer, host, machine.is_moved(wanted))
    return inputs, _digest(_settings(wanted), wanted.site.get("setup"))


def _settings(wanted: Wanted) -> dict[str, str]:
    # A secret may be the address of an index. A new password is no reason for a new build.
    addresses = {name: _CREDENTIALS.sub("", value) for name, value in wanted.secrets.items() if "://" in value}
    variables = {**wanted.site["env"], **wanted.spec.get("env", {}), **addresses}
    named = wanted.spec["_packages_variables"]
    return {name: value for name, value in variables.items() if name in named or _INSTALLER_VARIABLE.fullmatch(name)}


def find(wanted: Wanted) -> Prepared | None:
    inputs, settings = _name(wanted)
    names = sorted(name for name in files.names_in(wanted.folder) if name.startswith(f"{inputs}-"))
    own = [name for name in names if name.startswith(f"{inputs}-{settings}-")]
    # Once the versions are fixed, a change to the inventory need not cost a build, which a retry could not do.
    for name in dict.fromkeys([*own, *names]) if wanted.pinned else own:
        build = once.built(wanted.folder / name)
        resolution = _resolution_in(build, wanted) if build else None
        if resolution and not contents.differences(resolution, cast(Resolution, wanted.pinned or resolution)):
            return {"path": str(build), "resolved": cast(Resolved, resolution)}
    return None


def _resolution_in(build: Path, wanted: Wanted) -> Resolution | None:
    """None if the build no longer works, as when an upgrade has taken its Python away. An image's is not seen here."""
    resolution = files.read(build / RESOLUTION, Resolution)
    has_lost_python = resolution and resolution["python"] and not (build / PREFIX / "bin/python").exists()
    return None if has_lost_python and not wanted.outer else resolution


def prepare(wanted: Wanted, builder: Builder) -> Prepared:
    from .installing import build  # Most submits only find.

    for number in itertools.count(1):
        folder = wanted.folder / "-".join([*_name(wanted), str(number)])
        once.build_once(folder, partial(build, wanted, builder), builder)
        if found := find(wanted):
            break
    return cast(Prepared, found)
