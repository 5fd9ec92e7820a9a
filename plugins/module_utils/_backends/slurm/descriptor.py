"""Slurm, through a login node."""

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


class SlurmDescriptor(BackendDescriptor):
    name = "slurm"
    module = "slurm_submit"
    commands: ClassVar[Mapping[str, str]] = {
        "slurm": "allocation.supervise:supervise",
        "slurm-follow": "allocation.nodes:follow",
        "slurm-warn": "allocation.steps:warn_on_order",
        "slurm-listen": "allocation.steps:report_signals",
    }
    hosts_share_records = True
    nodes_see_store = True
    gives_access = True
    has_own_time_limit = True
    runs_scripts = True

    def load(self) -> type[Backend]:
        from .backend import Slurm

        return Slurm

    def block(self) -> Block:
        from .block import BLOCK

        return BLOCK

    def checks(self) -> BackendChecks:
        from .doctor import SlurmChecks

        return SlurmChecks()

    def detect(self, site: Site, user: str) -> Detection | None:
        from .detection import detect

        return detect(site, user)
