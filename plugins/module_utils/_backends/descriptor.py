"""What shared code knows of a back end without loading it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, NamedTuple

if TYPE_CHECKING:
    from .base import Backend


class BackendDescriptor(NamedTuple):
    name: str
    load: Callable[[], type[Backend]]
    uses_inventory_hosts: bool = False  # jobyard itself puts the ranks on the inventory's hosts.
    hosts_share_records: bool = False  # The hosts of a target submit to one cluster, and see the same runs.
