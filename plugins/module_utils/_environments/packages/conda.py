"""The conda part of an environment.yml."""

from __future__ import annotations

import json
import shlex
from pathlib import Path

from ..._programs.variables import as_bytes
from .inputs import VARIABLE, Conda, Versions
from .workplace import Workplace


def create(program: str, place: Workplace, conda: Conda, python: str | None, prefix: Path, pinned: Versions) -> None:
    # Where a channel has a password, a variable stands for it.
    channels = [VARIABLE.sub(lambda name: place.variables.get(name[1], name[0]), each) for each in conda["channels"]]
    dependencies = [*conda["dependencies"], *([f"python={python}"] if python else [])]
    dependencies += [f"{name}=={version}" for name, version in pinned.items() if name != "python"]
    file = place.write("environment.yml", json.dumps({"channels": channels, "dependencies": dependencies}))
    variables = {"MAMBA_ROOT_PREFIX": str((place.cache or place.scratch) / "conda"), **place.variables}
    argv = [program, "create", "--yes", "--prefix", str(prefix), "--file", file]
    place.run(argv, "micromamba could not install them", place.with_settings_in_reach(variables))
    (prefix / "bin").mkdir(exist_ok=True)
    script = prefix / "etc/conda/activate.d/variables-of-environment.yml.sh"
    script.parent.mkdir(parents=True, exist_ok=True)
    exports = [f"export {shlex.quote(f'{name}={value}')}\n" for name, value in conda["variables"].items()]
    script.write_bytes(as_bytes("".join(exports)))
