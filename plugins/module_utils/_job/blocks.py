"""The blocks of a job: those that one back end reads, and those that name a program in place of `run`."""

from __future__ import annotations

from collections.abc import Mapping

from .._backends.registry import BACKENDS
from .._programs.registry import PROGRAMS, program_of
from .errors import InvalidJob
from .kinds import Block
from .typed import without
from .types import Site, Spec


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


def for_backend(spec: Spec, backend: str) -> Spec:
    """Give a job as it may be stored. Other back ends' blocks go, so that one file can serve several targets."""
    program = program_of(spec)
    needed = program.backends_for(spec)
    if needed and backend not in needed:
        field = program.fields_in(spec)[0]
        raise InvalidJob(f"{field}: this needs a target with jobyard_backend: {' or '.join(needed)}, not {backend}.")
    others = BACKENDS.keys() - {backend}
    own, credentials = job_without_credentials(without(spec, others))
    if "_files" in own:
        own["_files"] = {key: text for key, text in own["_files"].items() if key.partition(".")[0] not in others}
    return {**own, "_hidden": sorted({*own.get("_hidden", ()), *credentials})} if credentials else own


def job_without_credentials(spec: Spec) -> tuple[Spec, dict[str, str]]:
    """Split a job into what may be stored, and what has to travel as secrets do."""
    credentials: dict[str, str] = {}
    for name, block in BLOCKS.items():
        if block.credentials and name in spec:
            spec, found = block.credentials.hide_in_job(spec)
            credentials.update(found)
    return spec, credentials


def site_without_credentials(site: Site) -> tuple[Site, dict[str, str]]:
    credentials: dict[str, str] = {}
    for name, block in BLOCKS.items():
        if block.credentials and name in site:
            site, found = block.credentials.hide_in_site(site)
            credentials.update(found)
    return site, credentials


def block_in(spec: Spec, name: str) -> Mapping[str, object]:
    """For code that treats all blocks alike. Empty if the job has none of that name."""
    block = spec.get(name)
    return block if isinstance(block, dict) else {}
