"""HTCondor, through an access point that shares a file system with the pool."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from ..batch.standard.descriptor import StandardDescriptor

if TYPE_CHECKING:
    from ..._job.kinds import Block
    from ..batch.standard.backend import StandardBackend


class HTCondorDescriptor(StandardDescriptor):
    name = "htcondor"
    module = "htcondor_submit"
    commands: ClassVar[Mapping[str, str]] = {"htcondor": "allocation:supervise"}
    logout_status = "warning"  # A process on the target holds a run that has to wait for another.

    def load(self) -> type[StandardBackend]:
        from .dialect import HTCondor

        return HTCondor

    def block(self) -> Block:
        from .block import BLOCK

        return BLOCK
