"""A script for Apache SystemDS."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from ..descriptor import Program, runtime_command

if TYPE_CHECKING:
    from ..._job.kinds import Block
    from ..._job.memory_sizes import Need
    from ..._job.messages import Archive
    from ..._job.types import Spec
    from ..._store.store import Run


class Dml(Program):
    name = "dml"
    field = "dml"
    commands: ClassVar[Mapping[str, str]] = {"dml": "rank:run"}
    refused_fields: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("nodes", "procs", "framework"), "which is one process on one node"
    )
    default_memory = "3G"  # Makes a heap of 2 GiB.
    estimates_memory = True

    def block(self) -> Block:
        from .block import BLOCK

        return BLOCK

    def check(self, spec: Spec) -> None:
        from .block import check

        check(spec)

    def default_outputs(self, spec: Spec) -> list[str]:
        # A folder that `chdir` names is not scratch space, and others may write there.
        return [] if "chdir" in spec else ["**"]

    def memory_need(self, run: Run, archive: Archive | None) -> Need:
        from .explain import need_of

        return need_of(run, archive)

    def rank_command(self, run: Run, attempt: int) -> list[str]:
        return runtime_command(run, "dml")
