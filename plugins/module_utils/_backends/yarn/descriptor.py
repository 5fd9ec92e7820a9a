"""Hadoop's YARN, through its web interfaces."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from ..descriptor import BackendDescriptor

if TYPE_CHECKING:
    from ..._doctor.checks import BackendChecks
    from ..._job.kinds import Block
    from ..._job.messages import Detection
    from ..._job.types import Site
    from ..base import Backend


class YarnDescriptor(BackendDescriptor):
    name = "yarn"
    module = "yarn_launch"
    commands: ClassVar[Mapping[str, str]] = {
        "yarn-master": "allocation.master:supervise",
        "yarn-container": "allocation.container:supervise",
    }
    ships_environments = True
    logout_status = "warning"  # A process on the target holds a run that has to wait for another.

    def load(self) -> type[Backend]:
        from .backend import Yarn

        return Yarn

    def block(self) -> Block:
        from .block import BLOCK

        return BLOCK

    def checks(self) -> BackendChecks:
        from .doctor import YarnChecks

        return YarnChecks()

    def detect(self, site: Site, user: str) -> Detection | None:
        from .detection import detect

        return detect(site)
