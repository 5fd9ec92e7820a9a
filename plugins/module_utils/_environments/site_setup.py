"""jobyard_setup outside a job. That is where a site loads its tools, and may name its index or its proxy."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Mapping
from typing import NamedTuple

from .._machine import login
from .._programs.shell import command_line
from .._programs.variables import as_bytes, environment


class Setup(NamedTuple):
    variables: dict[str, str] | None  # All that it has left, or None if it has failed.
    output: bytes


def run_setup(script: str, variables: Mapping[str, str]) -> Setup:
    # Files, since a pipe would keep us waiting for whatever the setup leaves in the background.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as report:
        exit_code = subprocess.call(
            list(map(as_bytes, command_line.setup([script], report.fileno()))),
            env=environment(variables, {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[report.fileno()],
            preexec_fn=login.before_exec(),
        )
        output.seek(0)
        report.seek(0)
        exports = b"" if exit_code else report.read()
        return Setup(as_text(command_line.reported(exports)[0]) if exports else None, output.read())


def as_text(variables: Mapping[bytes, bytes]) -> dict[str, str]:
    return {os.fsdecode(name): value.decode(errors="surrogateescape") for name, value in variables.items()}
