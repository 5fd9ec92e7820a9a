"""The hooks that run on the target, around a submit and at a run's end."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from typing import Literal

from .._job.blocks import BLOCKS
from .._machine import login, processes
from .._programs import variables
from .._programs.shell import command_line
from .._store import job_dir, sharing
from .._store.logs import Masker, harmless
from .._store.store import Run

_Name = Literal["before_submit", "after_submit", "on_end"]
_MOST_OUTPUT = 1_000_000


def run_hook(run: Run, name: _Name, secrets: dict[str, str], **extra: str) -> str | None:
    """Run a hook if the job has it, and return what went wrong, if anything."""
    return call_hook(run, name, secrets, extra)[0] if run.intent["spec"].get("hooks", {}).get(name) else None


def call_hook(
    run: Run, name: _Name, secrets: dict[str, str], extra: dict[str, str], timeout: int | None = None
) -> tuple[str | None, bytes]:
    """Return what went wrong, and the end of the output, masked."""
    inherited = {os.fsencode(name): os.fsencode(value) for name, value in login.variables().items()}
    own = {name: value for name, value in secrets.items() if name.isidentifier()}
    masked = [*own.values(), *_forms_of_credentials(run, [secrets[name] for name in secrets if name not in own])]
    with contextlib.ExitStack() as stack:
        try:
            # A file, since a pipe would keep us waiting for whatever the hook leaves in the background.
            output = stack.enter_context(tempfile.TemporaryFile())
            stack.enter_context(sharing.held(run.intent))
            process = subprocess.Popen(
                [variables.as_bytes(argument) for argument in command_line.bash(run.intent["spec"]["hooks"][name])],
                cwd=job_dir.starting_folder(run.intent),
                env=variables.environment({**variables.of_job(run.intent, own), **extra}, inherited),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=timeout is not None,
                preexec_fn=login.before_exec(),  # noqa: PLW1509 (a call has one thread)
            )
        except OSError as error:
            return f"hooks.{name} was not run, since JOB_DIR could not be made ready for it: {error}", b""
        ending = _await_end(process, timeout)
        output.seek(max(0, output.tell() - _MOST_OUTPUT))
        is_cut = output.tell() > 0
        said = Masker(masked).feed(output.read(_MOST_OUTPUT), last=True)
    if is_cut:  # It may begin in the middle of a secret.
        said = said[_MOST_OUTPUT // 2 :]
    last_lines = harmless(said[-4000:].decode(errors="replace")).splitlines()[-10:]
    return ending and "\n".join([f"hooks.{name} {ending}.", *last_lines]), said


def _await_end(process: subprocess.Popen[bytes], timeout: int | None) -> str | None:
    """How it has failed, if it has."""
    try:
        exit_code = process.wait(timeout)
    except subprocess.TimeoutExpired:
        processes.end(lambda: [*processes.descendants([process.pid]), *processes.in_session(process.pid)], 0, 5)
        return f"was killed after {timeout}s, which is all that jobyard_timeouts.on_end allows"
    return f"exited with {exit_code}" if exit_code else None


def _forms_of_credentials(run: Run, values: list[str]) -> list[str]:
    block = BLOCKS.get(run.intent["backend"])
    return block.credentials.forms_of(values) if block and block.credentials else values
