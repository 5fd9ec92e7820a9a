"""Grid Engine, through a submit host."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from ..batch.standard.descriptor import StandardDescriptor

if TYPE_CHECKING:
    from ..._job.kinds import Block
    from ..batch.standard.backend import StandardBackend


class GridEngineDescriptor(StandardDescriptor):
    name = "gridengine"
    module = "gridengine_submit"
    commands: ClassVar[Mapping[str, str]] = {"gridengine": "allocation:supervise"}
    hosts_share_records = True
    has_own_time_limit = True
    runs_scripts = True
    scripts_need_shebang = False  # qsub's -S names the interpreter as well.

    def load(self) -> type[StandardBackend]:
        from .dialect import GridEngine

        return GridEngine

    def block(self) -> Block:
        from .block import BLOCK

        return BLOCK
