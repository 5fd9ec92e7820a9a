"""What shared code knows of any scheduler that is a StandardDialect."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...descriptor import BackendDescriptor

if TYPE_CHECKING:
    from ...._doctor.checks import BackendChecks
    from ...._job.messages import Detection
    from ...._job.types import Site
    from .backend import StandardBackend


class StandardDescriptor(BackendDescriptor):
    nodes_see_store = True

    def load(self) -> type[StandardBackend]:
        raise NotImplementedError

    def checks(self) -> BackendChecks:
        from .doctor import StandardChecks

        return StandardChecks(self.load().dialect)

    def detect(self, site: Site, user: str) -> Detection | None:
        from .doctor import detect

        return detect(self.load().dialect(site))
