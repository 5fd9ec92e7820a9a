"""A user's batch script. Its back end starts it once, on the first node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from ..descriptor import Program


class BatchScript(Program):
    name = "script"
    field = "slurm.script"
    backend = "slurm"
    has_controller_code = True
    refused_fields: ClassVar[Mapping[str, str]] = {
        "framework": "which starts its processes itself",
        "procs": "which starts its processes itself",
        "benchmark": "which starts once. Give the command as run",
    }
    has_own_node_count = True
