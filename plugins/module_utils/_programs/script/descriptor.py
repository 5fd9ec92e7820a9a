"""A user's batch script. Its back end starts it once, on the first node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from ..._backends.registry import BACKENDS
from ..descriptor import Program

if TYPE_CHECKING:
    from ..._job.types import Spec


class BatchScript(Program):
    name = "script"
    field = "script"  # In a back end's block.
    has_controller_code = True
    refused_fields: ClassVar[Mapping[str, str]] = {
        "framework": "which starts its processes itself",
        "procs": "which starts its processes itself",
        "benchmark": "which starts once. Give the command as run",
    }
    has_own_node_count = True

    def fields(self) -> list[str]:
        return [f"{name}.{self.field}" for name, backend in BACKENDS.items() if backend.runs_scripts]

    def backends_for(self, spec: Spec) -> list[str]:
        return [field.partition(".")[0] for field in self.fields_in(spec)]
