"""A user's batch script. It is apart from blocks.py, since every node would pay for importing all the blocks."""

from __future__ import annotations

from .._backends.registry import BACKENDS
from .types import Spec


def script_of(spec: Spec) -> str:
    """The text of the batch script of a job that has been fitted to its target. Empty if it has none."""
    texts = spec.get("_files", {})
    return "".join(texts.get(f"{name}.script", "") for name, backend in BACKENDS.items() if backend.runs_scripts)
