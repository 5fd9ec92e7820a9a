"""The back end `paddlecloud`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..descriptor import BackendDescriptor

if TYPE_CHECKING:
    from ..base import Backend


def _load() -> type[Backend]:
    from .backend import PaddleCloud

    return PaddleCloud


PADDLECLOUD = BackendDescriptor(
    "paddlecloud",
    _load,
)
