"""Grid Engine, through a submit host."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from ..batch.qsub.descriptor import QsubDescriptor

if TYPE_CHECKING:
    from ..._job.kinds import Block
    from ..batch.standard.backend import StandardBackend


class GridEngineDescriptor(QsubDescriptor):
    name = "gridengine"
    module = "gridengine_submit"
    commands: ClassVar[Mapping[str, str]] = {"gridengine": "allocation:supervise"}

    def load(self) -> type[StandardBackend]:
        from .dialect import GridEngine

        return GridEngine

    def block(self) -> Block:
        from .block import BLOCK

        return BLOCK
