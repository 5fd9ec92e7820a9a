"""jobyard_setup outside a job. That is where a site loads its tools, and may name its index or its proxy."""

from __future__ import annotations

import os
import select
import subprocess
import tempfile
from collections.abc import Mapping
from typing import NamedTuple

from .._job.typed import known
from .._machine import login, processes
from .._programs.shell import command_line
from .._programs.variables import as_bytes, environment

_REPORT = 128  # A descriptor that scripts leave alone.


class Setup(NamedTuple):
    variables: dict[str, str] | None  # All that it has left, or None if it has failed.
    output: bytes
    state: command_line.State | None = None


def run_setup(script: str, variables: Mapping[str, str]) -> Setup:
    """What it leaves in the background is ended, as it would be with a job."""
    argv = command_line.setup([f"exec {_REPORT}>&1 >&2", script], _REPORT)
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            list(map(as_bytes, argv)),
            env=environment(variables, {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,  # Secrets are among the exports.
            stderr=output,
            start_new_session=True,
            preexec_fn=login.before_exec(),  # noqa: PLW1509
        ) as setup:
            exports = _read_until_exit(setup)
        processes.end(lambda: processes.in_session(setup.pid), grace=1, timeout=5)
        output.seek(0)
        if not exports or setup.returncode:
            return Setup(None, output.read())
        left, state = command_line.reported(exports)
        return Setup(as_text(left), output.read(), state)


def _read_until_exit(process: subprocess.Popen[bytes]) -> bytes:
    """Its children may hold the pipe open for longer."""
    pipe, read = known(process.stdout), b""
    while True:
        has_ended = process.poll() is not None
        more = os.read(pipe.fileno(), 1 << 20) if select.select([pipe], [], [], 0.05)[0] else b""
        read += more
        if has_ended and not more:
            return read


def as_text(variables: Mapping[bytes, bytes]) -> dict[str, str]:
    return {os.fsdecode(name): value.decode(errors="surrogateescape") for name, value in variables.items()}
