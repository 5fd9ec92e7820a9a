"""A job of a scheduler that has a qsub. Variables describe it, and a file lists its hosts."""

from __future__ import annotations

import os
import time
from pathlib import Path

from ...._supervisor.membership import Script
from ..standard.allocation import Allocation
from .dialect import QsubDialect


class QsubAllocation(Allocation):
    commands: QsubDialect
    job_variable: str  # It holds the job's id.
    hosts_variable: str  # It names a file in which each line begins with a host.

    @classmethod
    def slot(cls) -> int | None:
        task = os.environ.get(cls.backend.dialect.task_variable, "")
        return int(task) if task.isdecimal() else None

    def mark(self) -> str:
        return f"{self.job_variable}={os.environ[self.job_variable]}"

    def hosts(self) -> list[str]:
        if self.hosts_variable not in os.environ:
            return [self.node]
        lines = Path(os.environ[self.hosts_variable]).read_text().splitlines()
        return list(dict.fromkeys(line.split()[0] for line in lines))  # A host may have several lines.

    def time_limit(self) -> float:
        """What the job has asked for. A queue or the site may have set less."""
        return self.commands.asked_limit(self.run)

    def has_reached_limit(self) -> bool:
        return self.was_told_to_stop and time.monotonic() + 2 > self.began_at + self.time_limit()

    def script(self) -> Script:
        options = self.commands.options_of(self.run)
        arguments = self.commands.block_in(self.run.intent["spec"]).get("args", [])
        argv = [*options.get("-S", []), str(self.run.whole.path / "script"), *arguments]
        is_joined = options.get("-j", ["n"])[0].lower().startswith(self.commands.syntax.joined)
        return Script(argv, has_own_stderr=not is_joined)
