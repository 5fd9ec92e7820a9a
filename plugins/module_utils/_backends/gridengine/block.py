"""The `gridengine` block."""

from __future__ import annotations

from ..._job.kinds import Field
from ..batch.qsub.block import NAME, qsub_block

BLOCK = qsub_block(
    "Grid Engine",
    pe=Field(NAME, "The parallel environment. By default, the one whose allocation rule fits the job best."),
    memory_resource=Field(NAME, "The resource that stands for O(resources.memory). By default, a consumable one."),
    gpu_resource=Field(NAME, "The resource that stands for O(resources.gpus). The default is V(gpu)."),
)
