"""The GPUs that a back end has reserved for an attempt, and the variables that keep its program to them."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import NamedTuple

_DEVICES = "CUDA_VISIBLE_DEVICES"


class ReservedGpus(NamedTuple):
    by_host: dict[str, list[int]]  # Their indices, for the record.
    cuda_names: list[str]  # Of this node's.
    inherited: str | None  # The CUDA_VISIBLE_DEVICES that they were chosen within.

    def variables(self) -> dict[str, str]:
        # The numbers are nvidia-smi's, which CUDA would otherwise read in an order of its own.
        return {_DEVICES: ",".join(self.cuda_names), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}

    def after_site_setup(self) -> str:
        """A script for the case that jobyard_setup exports the wider choice again."""
        own, inherited = shlex.quote(",".join(self.cuda_names)), shlex.quote(self.inherited or "")
        return f'[ "${{{_DEVICES}-}}" != {inherited} ] || export {_DEVICES}={own}; export CUDA_DEVICE_ORDER=PCI_BUS_ID'

    def objection(self, environment: Mapping[bytes, bytes]) -> str | None:
        """Why a program with what its setup has left would reach GPUs of other jobs."""
        left = environment.get(_DEVICES.encode(), b"all").decode(errors="replace")
        is_within = set(left.split(",")) <= {*self.cuda_names, "", "-1"}
        if is_within and environment.get(b"CUDA_DEVICE_ORDER") == b"PCI_BUS_ID":
            return None
        return (
            f"setup has changed {'CUDA_DEVICE_ORDER' if is_within else _DEVICES}, so the job would not keep to its "
            f"own GPUs ({','.join(self.cuda_names)}). Set it in `env` instead, and jobyard chooses within it"
        )
