"""Plain machines, on which jobyard starts the ranks itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from ..descriptor import BackendDescriptor

if TYPE_CHECKING:
    from ..._doctor.checks import BackendChecks
    from ..._job.messages import Detection
    from ..._job.types import Site
    from ..base import Backend


class HostDescriptor(BackendDescriptor):
    name = "host"
    module = "host_job"
    commands: ClassVar[Mapping[str, str]] = {"host": "supervise:supervise"}
    uses_inventory_hosts = True
    nodes_see_store = True
    gives_access = True
    logout_status = "failed"

    def load(self) -> type[Backend]:
        from .backend import Host

        return Host

    def detect(self, site: Site, user: str) -> Detection:
        from .detection import detect

        return detect(site)

    def checks(self) -> BackendChecks:
        from .doctor import HostChecks

        return HostChecks()
