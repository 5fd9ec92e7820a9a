"""The blocks of a job: those that one back end reads, and those that name a program in place of `run`."""

from __future__ import annotations

from typing import Any

from .._backends.registry import BACKENDS
from .._programs.registry import PROGRAMS, program_of
from .errors import InvalidJob
from .kinds import Block


def _declared() -> dict[str, Block]:
    blocks = {name: backend.block() for name, backend in BACKENDS.items()}
    blocks.update({name: program.block() for name, program in PROGRAMS.items()})
    return {name: block for name, block in blocks.items() if block}


BLOCKS = _declared()
# The fields that name a file on the controller, such as slurm.script.
FILE_FIELDS = (
    *(f"{name}.{key}" for name, block in BLOCKS.items() for key in block.files),
    *(program.hosts_field for program in PROGRAMS.values() if program.hosts_field),
)


def for_backend(spec: dict[str, Any], backend: str) -> dict[str, Any]:
    """Give a job as it may be stored. Other back ends' blocks go, so that one file can serve several targets."""
    program = program_of(spec)
    if program.backend not in (None, backend):
        raise InvalidJob(
            f"{program.field}: this needs a target with jobyard_backend: {program.backend}, not {backend}."
        )
    others = BACKENDS.keys() - {backend}
    own, credentials = without_credentials({key: value for key, value in spec.items() if key not in others}, "job")
    if "_files" in own:
        own["_files"] = {key: text for key, text in own["_files"].items() if key.partition(".")[0] not in others}
    return {**own, "_hidden": sorted({*own.get("_hidden", ()), *credentials})} if credentials else own


def without_credentials(holder: dict[str, Any], origin: str) -> tuple[dict[str, Any], dict[str, str]]:
    """Split a job or a site into what may be stored, and what has to travel as secrets do."""
    credentials: dict[str, str] = {}
    for name, block in BLOCKS.items():
        if block.credentials and name in holder:
            holder, found = block.credentials.hide(holder, origin)
            credentials.update(found)
    return holder, credentials


def settings_of(intent: dict[str, Any], name: str) -> dict[str, Any]:
    """A job's block over the inventory's defaults for it."""
    return {**intent["site"][name], **intent["spec"].get(name, {})}
