"""PaddleCloud, which starts a job's command itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from ..descriptor import BackendDescriptor

if TYPE_CHECKING:
    from ..._doctor.checks import BackendChecks
    from ..._job.kinds import Block
    from ..base import Backend

_ADVICE = {
    "procs": "Start a node's processes with a launcher, such as paddle.distributed.launch.",
    "outputs": "Have the job write to the output_path of its job conf.",
    "secrets": "Their values would stay with the service.",
    "packages": "Choose an image of the service's that has them, or install them in setup.",
    "image": "Give the address of the service's image as paddlecloud.image.",
    "nodes": "Give a number.",
}


class PaddleCloudDescriptor(BackendDescriptor):
    name = "paddlecloud"
    module = "paddlecloud_job"
    has_controller_code = True
    has_supervisor = False
    honoured_fields = frozenset(
        {"name", "project", "target", "run", "setup", "workdir", "include", "env", "nodes", "framework", "resources"}
        | {"time", "if_active", "hooks", "paddlecloud"}
    )
    refused_values: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "nodes": ("all",),
        "framework": ("accelerate", "lightning", "tensorflow"),
        "if_active": ("queue",),
    }

    def load(self) -> type[Backend]:
        from .backend import PaddleCloud

        return PaddleCloud

    def block(self) -> Block:
        from .block import BLOCK

        return BLOCK

    def checks(self) -> BackendChecks:
        from .doctor import PaddleCloudChecks

        return PaddleCloudChecks()

    def why_refused(self, field: str) -> str:
        return f"needs jobyard's supervisor, which does not run on PaddleCloud. {_ADVICE.get(field, 'Remove it.')}"
