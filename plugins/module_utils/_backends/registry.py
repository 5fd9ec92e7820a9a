"""Every back end, for the operations that meet runs of any kind."""

from __future__ import annotations

from .base import Backend
from .host import Host
from .paddlecloud.backend import PaddleCloud
from .slurm.backend import Slurm
from .yarn.backend import Yarn

BACKENDS: dict[str, type[Backend]] = {"host": Host, "slurm": Slurm, "paddlecloud": PaddleCloud, "yarn": Yarn}
