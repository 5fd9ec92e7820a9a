"""Deleting the snapshots and runtimes that no run refers to."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path

from .._job.messages import DiskRow
from .._machine import disk
from .._store import files
from .._store.snapshots import PAGES
from .._store.store import Run, Store
from .ageing import intent_of

# A call may be running from a runtime, or writing a draft, without any run to show for it.
_IDLE_SECONDS = 7 * 86400
# The store's root may be a folder in which the user has a `snapshots` or a `runtime` too.
_SNAPSHOT = re.compile(r"[0-9a-f]{32}(-[0-9a-f]{16})?(\.tar\.gz)?")
_OWN_NAME = re.compile(_SNAPSHOT.pattern + r"|[0-9a-f]{16}-[\w-]+\.pyz|\.draft-[0-9a-f]{16}-.*")


def clear(store: Store, gone: list[Run], is_check: bool) -> DiskRow:
    """Return the row of `disk` for what the store's jobs share. In a check, those `gone` are still there."""
    # Before the intents are read: a submit that publishes its intent after that also touches its snapshot.
    statuses = {**_entries(store.path / "snapshots"), **_entries(store.path / "runtime")}
    left_out = {run.path for run in gone if is_check}
    runs = [run for run in store.runs() if run.path not in left_out]
    intents = list(filter(None, map(intent_of, runs)))
    unused = []
    if len(intents) == len(runs):
        needed = {Path(intent["runtime"]).name for intent in intents}
        digests = {intent["snapshot"] for intent in intents if intent["snapshot"]}
        needed |= {path.name for digest in digests for path in store.snapshot_paths(digest)}
        unused = [path for path, status in statuses.items() if path.name not in needed and _may_go(path, status)]
    # Snapshots share packs, so they are measured together.
    before = disk.size_of(statuses)
    deleted = {path for path in unused if is_check or _delete_unless_touched(path, statuses[path])}
    kept = disk.size_of(statuses.keys() - deleted) if deleted else before
    return {"name": None, "removed_runs": [], "freed_bytes": max(0, before - kept), "kept_bytes": kept}


def _entries(folder: Path) -> dict[Path, os.stat_result]:
    found = {}
    for name in filter(_OWN_NAME.fullmatch, files.names_in(folder)):
        with contextlib.suppress(FileNotFoundError):
            found[folder / name] = (folder / name).lstat()
    return found


def _may_go(path: Path, status: os.stat_result) -> bool:
    if _SNAPSHOT.fullmatch(path.name):
        # A user's own folder may be named by a digest too.
        return not path.is_dir() or (path / PAGES).exists()
    runs_this_call = path.name in Path(__file__).parts
    # Measuring a folder reads it.
    used_at = status.st_mtime if path.is_dir() else max(status.st_mtime, status.st_atime)
    return not runs_this_call and time.time() - used_at > _IDLE_SECONDS


def _delete_unless_touched(path: Path, before: os.stat_result) -> bool:
    """Once it is moved aside, a submit no longer finds it, and so either has touched it or brings it again."""
    aside = files.draft_name(path)
    with contextlib.suppress(FileNotFoundError):
        if path.lstat().st_mtime_ns != before.st_mtime_ns:
            return False
        path.rename(aside)
        is_touched = aside.lstat().st_mtime_ns != before.st_mtime_ns
        if is_touched:
            try:
                aside.replace(path)
            except OSError:
                if not path.exists():  # Otherwise a further submit has brought it again.
                    raise
        with contextlib.suppress(OSError):  # NFS keeps a pack that a submit has open. As a draft, it goes later.
            disk.delete(aside)
        return not is_touched
    return False
