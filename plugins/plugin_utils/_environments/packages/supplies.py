"""What the controller fetches for a target: an installer that it lacks, or the packages themselves."""

from __future__ import annotations

import gzip
import os
import shutil
import sys
import sysconfig
import tarfile
from pathlib import Path
from typing import cast

from ....module_utils._environments.builder import Builder
from ....module_utils._environments.packages import contents, finishing, indexes, machine
from ....module_utils._environments.packages.inputs import Inputs, Platform
from ....module_utils._environments.packages.uv import Uv
from ....module_utils._environments.packages.workplace import Workplace
from ....module_utils._job.errors import InvalidJob

# uv knows no others by name.
_GLIBCS = (17, 28, *range(31, 41))


def _own_uv() -> str:
    program = shutil.which("uv", path=sysconfig.get_path("scripts")) or shutil.which("uv")
    if not program:
        raise InvalidJob("packages: the target needs uv from this machine, which has none. Run `pip install uv`.")
    return program


def _is_like_this_machine(platform: Platform) -> bool:
    here = machine.platform()
    is_alike = here["machine"] == platform["machine"] and bool(here["glibc"]) == bool(platform["glibc"])
    return sys.platform == "linux" and is_alike


def _packed(program: str | Path, scratch: Path) -> Path:
    with open(program, "rb") as plain, gzip.open(scratch / "program.gz", "wb", compresslevel=1) as packed:
        shutil.copyfileobj(plain, packed)
    return scratch / "program.gz"


def uv(platform: Platform, builder: Builder) -> Path:
    if _is_like_this_machine(platform):
        return _packed(_own_uv(), builder.scratch)
    inputs: Inputs = {"python": None, "own": [], "requirements": "uv", "constraints": ""}
    return _packed(_installed(inputs, platform, builder)[0] / "bin/uv", builder.scratch)


def micromamba(platform: Platform, builder: Builder) -> Path:
    program = shutil.which("micromamba")
    if not program or not _is_like_this_machine(platform):
        raise InvalidJob(
            "packages: an environment.yml needs micromamba 2. Put it on the PATH of the target's login, "
            f"or of this machine if that is Linux on {platform['machine']} too. It is one file, and needs no root."
        )
    return _packed(program, builder.scratch)


def wheels(platform: Platform, builder: Builder) -> Path:
    """Unpacked by uv, which thereby also builds what is pure Python and has no wheel."""
    inputs = cast(Inputs, builder.inputs["packages"])
    builder.variables.update(platform.get("variables", {}))
    indexes.keep_secret(builder, inputs)
    prefix, bare = _installed(inputs, platform, builder)
    site_packages = contents.site_packages(prefix) or prefix
    with tarfile.open(builder.scratch / "wheels.tar.gz", "w:gz", compresslevel=1, dereference=True) as archive:
        for path in sorted(_files_in(prefix) - bare):
            name = path.relative_to(prefix)
            if path.is_relative_to(site_packages):
                name = finishing.SITE_PACKAGES / path.relative_to(site_packages)
            archive.add(path, str(name))
    shutil.rmtree(prefix)
    return builder.scratch / "wheels.tar.gz"


def _files_in(folder: Path) -> set[Path]:
    return {Path(parent, name) for parent, _, names in os.walk(folder) for name in names}


def _installed(inputs: Inputs, platform: Platform, builder: Builder) -> tuple[Path, set[Path]]:
    """An environment with the target's packages, and the files that it had without them."""
    system = "unknown-linux-musl"
    if platform["glibc"]:
        minor = int(platform["glibc"].split(".")[1])
        system = f"manylinux_2_{max((each for each in _GLIBCS if each <= minor), default=_GLIBCS[0])}"
    options = [f"--python-platform={platform['machine']}-{system}"]
    if "python" in platform:
        options.append(f"--python-version={platform['python']}")
    installer = Uv(_own_uv(), Workplace(builder, "on the controller", cache=None), inputs)
    prefix = builder.scratch / "env"
    installer.create_venv(prefix, sys.executable, ["--relocatable"], {})
    bare = _files_in(prefix)
    installer.install(prefix, platform.get("pinned", {}), options)
    return prefix, bare
