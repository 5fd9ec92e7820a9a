"""What an environment is prepared with: commands whose output the user sees, less the secrets."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from .._job.errors import InvalidJob
from .._job.messages import Need
from .._job.typed import Declared
from .._machine import login
from .._programs.variables import as_bytes, environment
from .._store.logs import Masker, harmless

_LAST_LINES = 30


class CommandFailed(InvalidJob):
    """Its text has the command's own last words."""


class SupplyNeeded(Exception):
    """Ends a build. The controller makes the file, and starts another builder that has it among its `supplies`."""

    def __init__(self, need: Need) -> None:
        self.need = need


class Builder:
    def __init__(self, log: Path, variables: dict[str, str], secrets: list[str]) -> None:
        self.log = log  # The controller shows it as it grows.
        self.scratch = log.parent / "scratch"  # A private folder, not yet made, that goes when the builder has ended.
        self.inputs: Mapping[str, Declared] = {}  # By environment, what the controller has read. A retry has none.
        self.supplies: Mapping[str, BinaryIO] = {}
        self.variables = variables  # The login's, under jobyard_env, the job's `env` and its secrets.
        self.secrets = secrets  # The values that are masked.

    def say(self, line: str) -> None:
        self.show(Masker(self.secrets).feed(as_bytes(f"{line}\n"), last=True))

    def show(self, output: bytes) -> None:
        with self.log.open("ab") as log:
            log.write(output)

    def run(
        self, argv: list[str], failure: str, variables: Mapping[str, str] | None = None, folder: Path | None = None
    ) -> str:
        """Return the command's output. If it fails, raise CommandFailed, whose text begins with `failure`."""
        masker, said = Masker(self.secrets), bytearray()
        try:
            command = subprocess.Popen(
                list(map(as_bytes, argv)),
                cwd=folder,
                env=environment(self.variables if variables is None else variables, {}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                preexec_fn=login.before_exec(),  # noqa: PLW1509
            )
        except OSError as error:
            raise CommandFailed(f"{failure}\n{argv[0]}: {error.strerror}") from None
        with command:
            while True:
                data = os.read(command.stdout.fileno(), 1 << 16) if command.stdout else b""
                shown = masker.feed(data, last=not data)
                self.show(shown)
                said += shown
                if not data:
                    break
        output = harmless(said.decode(errors="replace"))
        if command.returncode:
            raise failed(failure, output or f"{argv[0]} exited with {command.returncode}.")
        return output


def failed(failure: str, output: str) -> CommandFailed:
    return CommandFailed("\n".join([failure, *output.splitlines()[-_LAST_LINES:]]))
