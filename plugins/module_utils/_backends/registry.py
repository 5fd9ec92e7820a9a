"""Every back end, by its name in `jobyard_backend`."""

from __future__ import annotations

from .descriptor import BackendDescriptor
from .host.descriptor import HOST
from .paddlecloud.descriptor import PADDLECLOUD
from .slurm.descriptor import SLURM
from .yarn.descriptor import YARN

BACKENDS: dict[str, BackendDescriptor] = {each.name: each for each in (HOST, SLURM, YARN, PADDLECLOUD)}
