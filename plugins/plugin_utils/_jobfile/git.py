"""Asking git about the repository that a folder lies in."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path


def top_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


def ask(top: Path, *arguments: str) -> str:
    """Its answer, or nothing. Inside a git hook, the GIT_ variables would point to another repository."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        result = subprocess.run(
            ["git", *arguments], cwd=top, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError:
        return ""
    return "" if result.returncode else os.fsdecode(result.stdout)
