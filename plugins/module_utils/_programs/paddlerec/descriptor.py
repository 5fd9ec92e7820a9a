"""PaddleRec's backend.yaml, which says what to package and to submit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from ..descriptor import Program


class PaddleRec(Program):
    name = "paddlerec"
    field = "paddlecloud.backend_yaml"
    backend = "paddlecloud"
    has_controller_code = True
    refused_fields: ClassVar[Mapping[str, str]] = {"include": "which names the files to ship"}
