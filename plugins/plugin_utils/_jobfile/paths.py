"""Paths on the controller, as users type them."""

from __future__ import annotations

import os
from pathlib import Path


def typed_path(folder: str | Path, typed: str) -> Path:
    """As in a shell, the ~ of a user who does not exist is part of the name. `Path.expanduser` would raise."""
    return Path(folder, os.path.expanduser(typed))
