"""Deleting the environments that no run needs, and what their builders have left."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from .._environments import once
from .._environments.registry import ENVIRONMENTS
from .._machine import disk, processes
from .._store import files
from .._store.store import Run, Store
from .ageing import intent_of
from .environments import BuilderClaim, builders_folder, folder_of

_ASIDE = ".removing-"
_LONGEST_BUILD = 86400  # A builder on another machine cannot be seen from here.


def clear(store: Store, gone: list[Run], cutoff: float, is_check: bool) -> tuple[int, int]:
    """Return the bytes freed and kept. What was last used after `cutoff` stays. In a check, `gone` are still there."""
    kinds = {folder_of(store, kind): kind for kind in ENVIRONMENTS.values()}
    entries = {
        folder: [folder / name for name in files.names_in(folder)] for folder in (*kinds, builders_folder(store))
    }
    # Before the intents are read: a submit that publishes its intent after that also marks its environment.
    used_at = {path: once.last_use(path) for folder in kinds for path in entries[folder]}
    left_out = {run.path for run in gone if is_check}
    intents = [intent_of(run) for run in store.runs() if run.path not in left_out]
    # A store can have several paths, so only the names count.
    needed = {
        part
        for each in filter(None, intents)
        for own in each.get("environments", {}).values()
        for part in Path(own["path"]).parts
    }
    unused = [path for path in entries[builders_folder(store)] if _has_ended(path)]
    for folder, kind in kinds.items():
        caches = [folder / name for name in kind.caches if folder / name in entries[folder]]
        others = [path for path in entries[folder] if path not in caches]
        if all(intents) and not any(map(once.is_being_built, others)):
            idle = [path for path in others if path.name not in needed and (used_at[path] or 0) < cutoff]
            # A cache holds links to the files of each build, which would keep their space.
            unused += [*idle, *caches] if idle or not others else []
    everything = [path for paths in entries.values() for path in paths]
    before = disk.size_of(everything)
    deleted = [path for path in unused if is_check or _delete_unless_used(path, used_at.get(path))]
    kept = disk.size_of(path for path in everything if path not in deleted) if deleted else before
    return max(0, before - kept), kept


def _has_ended(builder: Path) -> bool:
    with contextlib.suppress(FileNotFoundError, files.UnreadableRecord):
        claim = files.read(builder / "claim.json", BuilderClaim)
        is_alive = processes.is_alive(claim["process"]) if claim else None
        return files.age(builder) > _LONGEST_BUILD if is_alive is None else not is_alive
    return False


def _delete_unless_used(path: Path, used_at: float | None) -> bool:
    """Once it is moved aside, a submit no longer finds it, so nobody meets half of it."""
    aside = path.with_name(f"{_ASIDE}{os.urandom(4).hex()}")
    with contextlib.suppress(FileNotFoundError):
        if once.last_use(path) != used_at or once.is_being_built(path):
            return False
        path.rename(aside)
        if once.last_use(aside) != used_at:
            aside.rename(path)
            return False
        disk.delete(aside)
    return True
