"""Deleting the environments that no run needs, and what their builders have left."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from .._environments import once
from .._environments.registry import ENVIRONMENTS
from .._machine import disk, processes
from .._store import files
from .._store.store import Run, Store
from .ageing import intent_of
from .environments import BuilderClaim, builders_folder, folder_of

_ASIDE = ".removing-"
_BUILDER = re.compile(r"[0-9a-f]{16,}")
_LONGEST_BUILD = 86400  # A builder on another machine cannot be seen from here.


def clear(store: Store, gone: list[Run], cutoff: float, is_check: bool) -> tuple[int, int]:
    """Return the bytes freed and kept. What was last used after `cutoff` stays. In a check, `gone` are still there."""
    builds = {kind: list(filter(_is_own, _entries(folder_of(store, kind)))) for kind in ENVIRONMENTS.values()}
    # Before the intents are read: a submit that publishes its intent after that also marks its environment.
    used_at = {path: once.last_use(path) for paths in builds.values() for path in paths}
    needed = _needed(store, gone if is_check else [])
    everything = [path for path in _entries(builders_folder(store)) if _BUILDER.fullmatch(path.name)]
    unused = list(filter(_has_ended, everything))
    for kind, paths in builds.items():
        caches = [folder_of(store, kind) / name for name in kind.caches]
        everything += [*paths, *caches]
        if needed is not None and not any(map(once.is_being_built, paths)):
            idle = [path for path in paths if path.name not in needed and (used_at[path] or _changed_at(path)) < cutoff]
            # A cache holds links to the files of each build, which would keep their space.
            unused += [*idle, *caches] if idle else []
    before = disk.size_of(everything)
    deleted = [path for path in unused if is_check or _delete_unless_used(path, used_at.get(path))]
    kept = disk.size_of(path for path in everything if path not in deleted) if deleted else before
    return max(0, before - kept), kept


def _entries(folder: Path) -> list[Path]:
    return [folder / name for name in files.names_in(folder)]


def _changed_at(path: Path) -> float:
    """The age of a build that has failed."""
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0


def _is_own(path: Path) -> bool:
    return path.name.startswith(_ASIDE) or once.is_own(path)


def _needed(store: Store, gone: list[Run]) -> set[str] | None:
    """Names and not paths, since a store can have several. None if a run cannot be read, and so may need anything."""
    left_out = {run.path for run in gone}
    intents = [intent_of(run) for run in store.runs() if run.path not in left_out]
    paths = [each["path"] for intent in filter(None, intents) for each in intent.get("environments", {}).values()]
    return {name for path in paths for name in Path(path).parts} if all(intents) else None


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
