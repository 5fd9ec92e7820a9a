"""A command line, or a program and its arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..descriptor import Program

if TYPE_CHECKING:
    from ..._store.store import Run


class Shell(Program):
    name = "shell"
    field = "run"

    def rank_command(self, run: Run, attempt: int) -> list[str]:
        from .. import frameworks
        from . import command_line

        return command_line.command(frameworks.with_launch_flags(run.intent["spec"]))
