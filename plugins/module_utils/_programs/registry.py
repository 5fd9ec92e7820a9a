"""Every kind of program."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .descriptor import Program
from .dml.descriptor import Dml
from .function.descriptor import Function
from .paddlerec.descriptor import PaddleRec
from .script.descriptor import BatchScript
from .shell.descriptor import Shell
from .singa.descriptor import Singa

if TYPE_CHECKING:
    from .._job.types import Spec

PROGRAMS: dict[str, Program] = {
    each.name: each
    for each in (
        BatchScript(),
        PaddleRec(),
        Singa(),
        Dml(),
        Function(),
        Shell(),
    )
}


def programs_in(spec: Spec) -> list[Program]:
    """A valid job file has exactly one. Once the engine has added an attachment, the first counts."""
    return [program for program in PROGRAMS.values() if program.is_in(spec)]


def program_of(spec: Spec) -> Program:
    return next(iter(programs_in(spec)), PROGRAMS[Shell.name])


def fetched_outputs(spec: Spec) -> list[str]:
    return spec.get("outputs") or program_of(spec).default_outputs(spec)


def saved_outputs(spec: Spec) -> list[str]:
    """What must outlive a starting folder that is scratch space."""
    return [*spec.get("outputs", ()), *program_of(spec).default_outputs(spec)]
