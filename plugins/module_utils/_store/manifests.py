"""Which files differ between two snapshots."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from .._job.words import printable, some
from . import snapshots
from .packs import Contents, Damaged, Pack
from .snapshots import Member
from .store import Store


def members_of(store: Store, digest: str | None, other: str | None = None) -> list[Member] | None:
    """Less the pages that the `other` snapshot has too. None if it is gone, damaged, or of release 0.1.0."""
    if not digest:
        return []
    folder = store.snapshot_folder(digest)
    with contextlib.suppress(OSError, Damaged), contextlib.ExitStack() as stack:
        shared = set(snapshots.pages_in(store.snapshot_folder(other)) if other else ())
        pages = [page for page in snapshots.pages_in(folder) if page not in shared]
        packs = [Pack(path, stack.enter_context(path.open("rb"))) for path in snapshots.packs_in(folder)]
        return snapshots.PackReader(pages, Contents(packs)).members
    return None


def difference(before: Iterable[Member], after: Iterable[Member], most: int) -> str:
    """In words, edited files first. Of a file's mode only the executable bit counts, as in the fingerprint."""
    old, new = ({each.name: (each.content, each.mode & 0o100) for each in members} for members in (before, after))
    edited = [name for name in new if old.get(name, new[name]) != new[name]]
    added = [f"{name} (new)" for name in new if name not in old]
    deleted = [f"{name} (no longer shipped)" for name in old if name not in new]
    return printable(some([*edited, *added, *deleted], most))
