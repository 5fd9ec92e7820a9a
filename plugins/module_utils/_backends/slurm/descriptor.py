"""The back end `slurm`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..descriptor import BackendDescriptor

if TYPE_CHECKING:
    from ..base import Backend


def _load() -> type[Backend]:
    from .backend import Slurm

    return Slurm


SLURM = BackendDescriptor("slurm", _load, hosts_share_records=True)
