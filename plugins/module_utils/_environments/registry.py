"""Every kind of environment, from the outermost to the innermost."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .descriptor import Environment
from .image.descriptor import Image
from .packages.descriptor import Packages

if TYPE_CHECKING:
    from .._job.types import Spec

_ALL: tuple[Environment, ...] = (Image(), Packages())
ENVIRONMENTS = {each.name: each for each in _ALL}


def environments_of(spec: Spec) -> list[Environment]:
    return [each for name, each in ENVIRONMENTS.items() if name in spec]


def container_of(spec: Spec) -> Environment | None:
    return next((each for each in environments_of(spec) if each.is_container), None)
