"""The blocks of a job: those that one back end reads, and those that name a program in place of `run`."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from .._backends.paddlecloud import block as paddlecloud_block
from .._backends.slurm import block as slurm_block
from .._backends.yarn.block import YARN_BLOCK
from .._programs.dml.block import DML_BLOCK, DML_DEFAULTS, check_dml
from .._programs.singa.block import SINGA_BLOCK, SINGA_DEFAULTS, check_singa
from .errors import InvalidJob
from .kinds import Kind


class Block(NamedTuple):
    kind: Kind
    defaults: Kind  # Of the inventory's jobyard_BLOCK.
    doc: str
    backend: str | None = None  # The only one that reads it.
    program: str | None = None  # The key that takes the place of `run`, or "" if the block itself does.
    check_program: Callable[[dict[str, Any]], None] | None = None  # Sees the whole job.
    computing: tuple[str, ...] = ()  # The keys that are in the fingerprint as they were typed.
    files: tuple[str, ...] = ()  # The keys that name a text file on the controller.
    check_files: Callable[[dict[str, Any]], None] | None = None  # Sees the job once their texts are in `_files`.
    # Given a job or a site and the word for it, returns it with stand-ins for credentials, and the values by stand-in.
    hide: Callable[[dict[str, Any], str], tuple[dict[str, Any], dict[str, str]]] | None = None


BLOCKS = {
    "slurm": Block(
        slurm_block.SLURM_BLOCK,
        slurm_block.SLURM_DEFAULTS,
        "C(script) is a batch script on the controller, which takes the place of O(run), and C(args) is a list of its "
        "arguments. Any other key is a long option of sbatch, with C(_) or C(-) alike. Only Slurm reads the block.",
        backend="slurm",
        program="script",
        check_program=slurm_block.check_script,
        computing=slurm_block.COMPUTING,
        files=("script",),
        check_files=slurm_block.check_first_line,
    ),
    "yarn": Block(
        YARN_BLOCK, YARN_BLOCK, "The Hadoop cluster, over C(jobyard_yarn). Only YARN reads the block.", backend="yarn"
    ),
    "paddlecloud": Block(
        paddlecloud_block.PADDLECLOUD_BLOCK,
        paddlecloud_block.PADDLECLOUD_DEFAULTS,
        "The service and its client, over C(jobyard_paddlecloud). Only PaddleCloud reads the block.",
        backend="paddlecloud",
        program="backend_yaml",
        check_program=paddlecloud_block.check_backend_yaml,
        computing=paddlecloud_block.COMPUTING,
        files=("job_conf", "backend_yaml"),
        hide=paddlecloud_block.hide,
    ),
    "singa": Block(
        SINGA_BLOCK,
        SINGA_DEFAULTS,
        "A job for Apache SINGA 0.x on plain hosts, which takes the place of O(run). O(resume) passes C(-resume).",
        backend="host",
        program="",
        check_program=check_singa,
        computing=("home", "exec", "args", "pass_host"),
        files=("conf",),
    ),
    "dml": Block(
        DML_BLOCK,
        DML_DEFAULTS,
        "A script for Apache SystemDS, which takes the place of O(run).",
        program="",
        check_program=check_dml,
        computing=("args",),
        files=("script", "config"),
    ),
}


def programs_of(spec: dict[str, Any]) -> dict[str, Block]:
    """The blocks that name a program, by the field that does so."""
    return {
        f"{name}.{block.program}".rstrip("."): block
        for name, block in BLOCKS.items()
        if name in spec and block.program is not None and (not block.program or block.program in spec[name])
    }


def for_backend(spec: dict[str, Any], backend: str) -> dict[str, Any]:
    """Give a job as it may be stored. Other back ends' blocks go, so that one file can serve several targets."""
    for field, block in programs_of(spec).items():
        if block.backend not in (None, backend):
            raise InvalidJob(f"{field}: this needs a target with jobyard_backend: {block.backend}, not {backend}.")
    others = {name for name, block in BLOCKS.items() if block.backend not in (None, backend)}
    own, credentials = without_credentials({key: value for key, value in spec.items() if key not in others}, "job")
    if "_files" in own:
        own["_files"] = {key: text for key, text in own["_files"].items() if key.partition(".")[0] not in others}
    return {**own, "_hidden": sorted({*own.get("_hidden", ()), *credentials})} if credentials else own


def without_credentials(holder: dict[str, Any], origin: str) -> tuple[dict[str, Any], dict[str, str]]:
    """Split a job or a site into what may be stored, and what has to travel as secrets do."""
    credentials: dict[str, str] = {}
    for name, block in BLOCKS.items():
        if block.hide and name in holder:
            holder, found = block.hide(holder, origin)
            credentials.update(found)
    return holder, credentials


def settings_of(intent: dict[str, Any], name: str) -> dict[str, Any]:
    """A job's block over the inventory's defaults for it."""
    return {**intent["site"][name], **intent["spec"].get(name, {})}
