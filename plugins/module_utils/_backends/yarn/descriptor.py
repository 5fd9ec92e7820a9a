"""The back end `yarn`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..descriptor import BackendDescriptor

if TYPE_CHECKING:
    from ..base import Backend


def _load() -> type[Backend]:
    from .backend import Yarn

    return Yarn


YARN = BackendDescriptor(
    "yarn",
    _load,
)
