"""The back end `host`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..descriptor import BackendDescriptor

if TYPE_CHECKING:
    from ..base import Backend


def _load() -> type[Backend]:
    from .backend import Host

    return Host


HOST = BackendDescriptor("host", _load, uses_inventory_hosts=True)
