"""uv and micromamba: the target's own, or else a copy that the controller has sent."""

from __future__ import annotations

import gzip
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

from ..._programs.variables import environment
from .. import once
from ..builder import Builder, SupplyNeeded
from ..descriptor import Wanted
from . import machine
from .inputs import Platform
from .workplace import Workplace

_OLDEST = {"uv": (0, 10), "micromamba": (2, 0)}


def program(name: str, wanted: Wanted, place: Workplace) -> str:
    return place.in_reach(_own(name, place.variables) or _brought(name, wanted, place.builder))


def needed(name: str, platform: Platform) -> SupplyNeeded:
    return SupplyNeeded({"environment": "packages", "name": name, "details": platform})


def _own(name: str, variables: dict[str, str]) -> str | None:
    found = shutil.which(name, path=variables.get("PATH"))
    if not found:
        return None
    try:
        said = subprocess.run([found, "--version"], env=environment(variables, {}), capture_output=True).stdout
    except OSError:
        return None
    version = re.search(rb"(\d+)\.(\d+)", said)
    return found if version and tuple(map(int, version.groups())) >= _OLDEST[name] else None


def _brought(name: str, wanted: Wanted, builder: Builder) -> str:
    here = machine.platform()
    folder = wanted.folder / "-".join([name, *map(str, _OLDEST[name]), here["machine"], here["glibc"] or "musl"])
    return str(once.build_once(folder, partial(_unpack, name, builder), builder) / name)


def _unpack(name: str, builder: Builder, build: Path) -> None:
    if name not in builder.supplies:
        builder.say(f"Copying {name} from the controller, once for this target")
        raise needed(name, machine.platform())
    with gzip.open(builder.supplies[name]) as packed, open(build / name, "wb") as unpacked:
        shutil.copyfileobj(packed, unpacked)
    (build / name).chmod(0o755)
    builder.run([str(build / name), "--version"], f"packages: the controller's {name} does not run here. Install one:")
