"""The files that a list of globs names under a folder."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Iterator
from pathlib import Path


def matching(root: Path, patterns: list[str]) -> list[str]:
    """Return relative paths of files and links. A folder stands for all beneath it. No link is followed."""
    found: set[str] = set()
    for pattern in patterns:
        found.update(_walk(str(root), "", [part for part in pattern.split("/") if part not in ("", ".")]))
    return sorted(found)


def _walk(folder: str, prefix: str, parts: list[str]) -> Iterator[str]:
    head, *rest = parts or ["**"]
    if head == "**" and rest:
        yield from _walk(folder, prefix, rest)
    try:
        entries = list(os.scandir(folder))
    except FileNotFoundError:  # A running job deletes its old checkpoints.
        return
    for entry in entries:
        if head != "**" and entry.name != head and not fnmatch.fnmatchcase(entry.name, head):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, f"{prefix}{entry.name}/", parts if head == "**" else rest)
        elif not rest:
            yield prefix + entry.name
