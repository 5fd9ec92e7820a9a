"""The #PBS and #BSUB lines of a script. sbatch obeys them too, so it is asked what it makes of them."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from ..base import Refused
from . import directives
from .commands import Commands
from .options import Options

_DEFINED = re.compile(r"^sbatch: ([a-z][a-z0-9-]*|\(null\)) +: (.*)$", re.MULTILINE)


def translated_options(commands: Commands, script: str) -> Options:
    lines = script.split("\n")
    if not any(map(directives.is_foreign, lines)):
        return {}
    # sbatch looks for them below the first command too, but only so far down.
    outline = [line if directives.is_foreign(line) else "#" if line.startswith("#") else ":" for line in lines[1:]]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        unasked = _defined_options(commands, [], folder)
        asked = _defined_options(commands, outline, folder)
    options: Options = {}
    for option, value in asked.items():
        if value == "(null)":
            raise Refused(f"slurm.script: sbatch does not show the {option} of its #PBS lines. Set it by a command.")
        if unasked.get(option) != value:
            options[option] = True if value == "set" else value.replace(f"{folder}/", "")
    return options


def _defined_options(commands: Commands, lines: list[str], folder: Path) -> dict[str, str]:
    """sbatch lists them before it asks slurmctld, whose verdict on this part of the job does not matter."""
    answer = commands.run(
        ["sbatch", "--verbose", "--test-only"], folder=folder, script="\n".join(["#!/bin/sh", *lines, ""])
    )
    listed, end, _ = answer.stderr.partition("end of defined options")
    if not end:
        raise Refused(
            f"slurm.script: sbatch cannot read its #PBS or #BSUB lines. Write them as #SBATCH.\n{answer.words}"
        )
    # The one option without a name is that of `#PBS -W umask`.
    return {"umask" if name == "(null)" else name: value for name, value in _DEFINED.findall(listed)}
