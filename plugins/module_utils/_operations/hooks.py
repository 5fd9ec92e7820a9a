"""The hooks that run on the target, around a submit."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from typing import Literal

from .._job.blocks import BLOCKS
from .._machine import login
from .._programs import variables
from .._programs.shell import command_line
from .._store import job_dir, sharing
from .._store.logs import Masker, harmless
from .._store.store import Run


def run_hook(
    run: Run, name: Literal["before_submit", "after_submit"], secrets: dict[str, str], **extra: str
) -> str | None:
    """Run a hook if the job has it, and return what went wrong, if anything."""
    script = run.intent["spec"].get("hooks", {}).get(name)
    if not script:
        return None
    inherited = {os.fsencode(name): os.fsencode(value) for name, value in login.variables().items()}
    own = {name: value for name, value in secrets.items() if name.isidentifier()}
    masked = [*own.values(), *_forms_of_credentials(run, [secrets[name] for name in secrets if name not in own])]
    # A file, since a pipe would keep us waiting for whatever the hook leaves in the background.
    with tempfile.TemporaryFile() as output, contextlib.ExitStack() as stack:
        try:
            stack.enter_context(sharing.held(run.intent))
        except OSError as error:
            return f"hooks.{name} was not run, since JOB_DIR could not be made ready for it: {error}"
        exit_code = subprocess.call(
            [variables.as_bytes(argument) for argument in command_line.bash(script)],
            cwd=job_dir.starting_folder(run.intent),
            env=variables.environment({**variables.of_job(run.intent, own), **extra}, inherited),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            preexec_fn=login.before_exec(),
        )
        if not exit_code:
            return None
        output.seek(max(0, output.tell() - 1_000_000))
        said = Masker(masked).feed(output.read(), last=True)
    last_lines = harmless(said[-4000:].decode(errors="replace")).splitlines()[-10:]
    return "\n".join([f"hooks.{name} exited with {exit_code}.", *last_lines])


def _forms_of_credentials(run: Run, values: list[str]) -> list[str]:
    block = BLOCKS.get(run.intent["backend"])
    return block.credentials.forms_of(values) if block and block.credentials else values
