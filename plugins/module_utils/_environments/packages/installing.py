"""The steps that build an environment on the target."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import cast

from ..._job.errors import InvalidJob
from ..._store import files
from ..builder import Builder, CommandFailed
from ..descriptor import Wanted
from . import conda, contents, finishing, indexes, machine, tools
from .inputs import PREFIX, RESOLUTION, Inputs, Platform, Resolution, Versions
from .uv import Uv
from .workplace import Workplace, target_workplace

_NO_NETWORK = re.compile(r"error sending request|network (connectivity is|was) disabled|Could not resolve host", re.I)
_CHOICES = (
    *("UV_RESOLUTION", "UV_PRERELEASE", "UV_EXCLUDE_NEWER", "UV_FORK_STRATEGY", "UV_INDEX_STRATEGY"),
    "UV_TORCH_BACKEND",
)
_INDEX_VARIABLE = re.compile(r"(UV|PIP)_(DEFAULT_|EXTRA_)?INDEX(_URL)?")
_PRINT_GLIBC = "import platform, sys; open(sys.argv[1], 'w').write(' '.join(platform.libc_ver()))"


def build(wanted: Wanted, builder: Builder, folder: Path) -> None:
    if "packages" not in builder.inputs:
        raise InvalidJob(f"{wanted.host} no longer has the packages of {wanted.spec['name']}. Run its job file again.")
    inputs, prefix = cast(Inputs, builder.inputs["packages"]), folder / PREFIX
    if "conda" in inputs and machine.is_moved(wanted):
        raise InvalidJob(
            f"packages: with jobyard_backend: {wanted.site['backend']}, the nodes get a copy, and a conda environment "
            "works only where it was built. Give a requirements.txt, or ship an archive that conda-pack has made."
        )
    pinned = cast("Resolution | None", wanted.pinned)
    python = wanted.spec.get("python") or inputs["python"]
    if pinned and pinned["python"] and contents.minor(python) != contents.minor(pinned["python"]):
        python = contents.minor(pinned["python"])
    indexes.keep_secret(builder, inputs)
    with target_workplace(wanted, builder, folder) as place:
        if "conda" in inputs:
            program = tools.program("micromamba", wanted, place)
            conda.create(program, place, inputs["conda"], python, prefix, pinned.get("conda", {}) if pinned else {})
        if "conda" not in inputs or inputs["requirements"].strip():
            uv = Uv(tools.program("uv", wanted, place), place, inputs)
            if "conda" not in inputs:
                _create_venv(wanted, uv, python, folder)
            _install(wanted, uv, prefix, pinned["versions"] if pinned else {})
        if wanted.outer or machine.is_moved(wanted):
            _compile(prefix, place)
    resolution = contents.resolution_of(prefix)
    differences = contents.differences(resolution, pinned or resolution)
    if differences:
        raise InvalidJob(
            f"packages: {wanted.host} has got {'; '.join(differences[:5])}, which the job's JOB_DIR or first host has. "
            "Give those versions, or a commit, in packages."
        )
    if resolution["python"] and not wanted.outer and not (prefix / "bin/python").exists():
        raise InvalidJob(f"packages: on {wanted.host}, the new environment's Python is missing.")
    for package in inputs["own"]:
        finishing.add_own_package(prefix, package)
    finishing.mask_sources(prefix, builder.secrets)
    finishing.cover_pip(prefix)
    finishing.protect_linked_files(prefix)
    files.publish(folder / RESOLUTION, resolution)


def _create_venv(wanted: Wanted, uv: Uv, python: str | None, folder: Path) -> None:
    prefix = folder / PREFIX
    if wanted.outer:  # Whoever has chosen an image for its PyTorch wants to keep that.
        request, options, variables = python or "3", ["--system-site-packages"], {}
    else:
        own = machine.python_of(wanted)
        # The target's own comes first among those that would do.
        path = f"{os.path.dirname(own)}:{uv.variables.get('PATH', os.defpath)}"
        request, options, variables = (
            python or own,
            ["--relocatable"] if machine.is_moved(wanted) else [],
            {"PATH": path},
        )
    if not uv.has_python(request, variables):  # One that uv downloads belongs to the build, and goes with it.
        variables["UV_PYTHON_INSTALL_DIR"] = str(folder / "python")
    try:
        uv.create_venv(prefix, request, options, variables)
    except CommandFailed as error:
        mend = "Have the target's login or jobyard_setup put that Python on PATH, or set python to one that is there."
        raise InvalidJob(f"{error}\n{mend}" if python and not wanted.outer else str(error)) from None


def _install(wanted: Wanted, uv: Uv, prefix: Path, pinned: Versions) -> None:
    place = uv.place
    if "wheels" in place.builder.supplies:
        finishing.unpack_fetched(place.builder.supplies["wheels"], prefix)
        return
    try:
        uv.install(prefix, pinned, [])
    except CommandFailed as error:
        if not _NO_NETWORK.search(" ".join(str(error).split())):
            raise
        # The controller's index might have a stranger's package under the name of one that is the site's own.
        has_own_source = uv.has_site_index or uv.variables.get("UV_FIND_LINKS")
        if has_own_source and not indexes.is_offline(uv.variables):
            mend = 'To have the controller fetch from its own index instead, put UV_OFFLINE: "1" into jobyard_env.'
            raise InvalidJob(f"{error}\n{mend}") from None
        place.builder.say(
            f"{wanted.host} cannot reach the package index. That does no harm: your machine now downloads the packages"
        )
        python, glibc = contents.python_version(prefix) or "", _glibc_of(prefix, place)
        platform: Platform = {**machine.platform(), "glibc": glibc, "python": python, "pinned": pinned}
        platform["variables"] = _variables_for_controller(wanted, uv)
        raise tools.needed("wheels", platform) from None


def _variables_for_controller(wanted: Wanted, uv: Uv) -> dict[str, str]:
    """Not the site's indexes and folders, which are the target's own."""
    of_job = wanted.spec.get("env", {})
    stated = {**wanted.site["env"], **of_job}
    return {
        **{name: uv.variables[name] for name in _CHOICES if name in uv.variables},
        **{name: of_job[name] for name in of_job if _INDEX_VARIABLE.fullmatch(name)},
        **{name: stated[name] for name in wanted.spec["_packages_variables"] if name in stated},
    }


def _compile(prefix: Path, place: Workplace) -> None:
    """Where jobs cannot write to it, each import of PyTorch would compile it anew. A file that fails does no harm."""
    folder = contents.site_packages(prefix)
    if folder:
        place.builder.say("Compiling the bytecode")
        place.succeeds(
            [str(prefix / "bin/python"), "-I", "-m", "compileall", "-qq", "-j4", str(folder)], place.variables
        )


def _glibc_of(prefix: Path, place: Workplace) -> str | None:
    """An image has its own."""
    answer = place.scratch / "libc"
    place.run([str(prefix / "bin/python"), "-I", "-c", _PRINT_GLIBC, str(answer)], "the new Python does not run")
    name, _, version = answer.read_text().partition(" ")
    return version if name == "glibc" else None
