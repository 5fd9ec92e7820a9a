"""A container image, from a registry or a .sif file."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..descriptor import Environment

if TYPE_CHECKING:
    from pathlib import Path

    from ..._job.kinds import Field
    from ..._job.messages import Finding
    from ..._job.types import Prepared, Site, Spec
    from ..._store.store import Run
    from ..builder import Builder
    from ..descriptor import Container, Launch, Wanted


class Image(Environment):
    name = "image"
    is_container = True

    def fields(self) -> dict[str, Field]:
        from .fields import FIELDS

        return FIELDS

    def site_variables(self) -> dict[str, Field]:
        from .fields import SITE_VARIABLES

        return SITE_VARIABLES

    def check(self, spec: Spec) -> None:
        from .fields import check

        check(spec)

    def pin_identity(self, spec: Spec) -> dict[str, object]:
        return {"image": spec["image"]}

    def examine(self, site: Site, host: str) -> list[Finding]:
        from .doctor import examine

        return examine(site, host)

    def find(self, wanted: Wanted) -> Prepared | None:
        from .pulling import find

        return find(wanted)

    def prepare(self, wanted: Wanted, builder: Builder) -> Prepared:
        from .pulling import prepare

        return prepare(wanted, builder)

    def wrap_build(self, wanted: Wanted, own: Prepared, launch: Launch, folders: list[Path]) -> Launch:
        from .container import for_build

        return for_build(wanted, own, launch, folders)

    def container(self, run: Run, attempt: int) -> Container:
        from .container import AttemptContainer

        return AttemptContainer(run, attempt)
