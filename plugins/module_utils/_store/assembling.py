"""Making a snapshot of an upload and of what earlier snapshots, its *bases*, already hold.

The new folder gets hard links to the packs that it shares with them. So it is whole by itself, the file system counts
who needs a pack, and a removal can delete any other snapshot at any moment.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .._job.errors import JobError, SnapshotNeeded
from .._job.messages import Archive
from .._machine import disk
from . import files, snapshots
from .packs import Contents, Damaged, Pack, PackWriter, decompressed
from .store import Store

_MOST_SHARED_PACKS = 16  # Or each edit of a further file would leave every later snapshot a pack more to open.
# Of a pack that is needed less than this, the needed part is copied, so that the rest can be freed.
_LEAST_USE = 0.25


def pages_of(store: Store, base: str) -> list[str]:
    """None of them, if it cannot serve as a base."""
    folder = store.snapshot_folder(base)
    try:
        return [] if (folder / snapshots.SUSPECT).exists() else snapshots.pages_in(folder)
    except Damaged:
        return []


@contextlib.contextmanager
def packs_of(store: Store, bases: list[str]) -> Iterator[list[Pack]]:
    """Those that can still be read. The largest come first, so that one snapshot after another draws on the same."""
    packs: dict[str, Pack] = {}
    with contextlib.ExitStack() as stack:
        for path in (path for base in bases for path in snapshots.packs_in(store.snapshot_folder(base))):
            if path.name not in packs:
                with contextlib.suppress(OSError, Damaged):
                    packs[path.name] = Pack(path, stack.enter_context(path.open("rb")))
        yield sorted(packs.values(), key=lambda pack: -pack.size)


def assemble(store: Store, archive: Archive, folder: Path) -> None:
    """The folder appears whole or not at all. Raises SnapshotNeeded if the bases no longer have their part."""
    draft = files.draft_name(folder)
    draft.mkdir(mode=0o700)
    try:
        _fill(store, archive, draft)
        draft.rename(folder)
    except Damaged as error:
        if not archive["bases"]:
            raise JobError(f"The upload was damaged as it was stored in {folder.parent} ({error}).") from None
        raise SnapshotNeeded from None
    except OSError as error:
        if error.errno == errno.ESTALE:  # On NFS, another machine's removal takes even an open file.
            raise SnapshotNeeded from None
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # With these, a rival has stored the same snapshot.
            raise
    finally:
        disk.delete(draft)


def _fill(store: Store, archive: Archive, folder: Path) -> None:
    path = _new_pack(folder)
    shutil.copyfile(archive["path"], path)
    with path.open("rb") as file, packs_of(store, archive["bases"]) as earlier:
        upload = Pack(path, file)
        contents = Contents([upload, *earlier])
        members = snapshots.PackReader(archive["pages"], contents).members
        parts = {member.content: contents.chunks_of(member.content) for member in members if member.link is None}
        needed = dict.fromkeys([*archive["pages"], *(chunk for chunks in parts.values() for chunk in chunks)])
        shared = [pack for pack in _worth_sharing(contents, needed) if pack is not upload and _link(pack, folder)]
        held = Contents([upload, *shared])
        chunks = [chunk for chunk in needed if not held.has_chunk(chunk)]
        recipes = {digest: recipe for digest, recipe in parts.items() if held.chunks_of(digest) != recipe}
        if chunks or recipes:
            _copy(contents, chunks, recipes, _new_pack(folder))
    files.replace(folder / snapshots.PAGES, snapshots.Pages(pages=archive["pages"]))


def _new_pack(folder: Path) -> Path:
    return folder / f"{os.urandom(8).hex()}{snapshots.PACK_SUFFIX}"


def _worth_sharing(contents: Contents, needed: dict[str, None]) -> list[Pack]:
    use: Counter[Pack] = Counter()
    for chunk in needed:
        pack = contents.pack_with(chunk)
        use[pack] += pack.chunks[chunk][1]
    return [pack for pack, size in use.most_common() if size >= _LEAST_USE * pack.size][:_MOST_SHARED_PACKS]


def _link(pack: Pack, folder: Path) -> bool:
    try:
        os.link(pack.path, folder / pack.path.name)
    except OSError:  # Its snapshot has just been removed, it has too many links, or it lies on another file system.
        return False
    return True


def _copy(contents: Contents, chunks: list[str], recipes: dict[str, list[str]], path: Path) -> None:
    with path.open("wb") as file:
        writer = PackWriter(file)
        for digest in chunks:
            chunk = contents.chunk(digest)
            decompressed(chunk)  # Damage must not spread.
            writer.add(digest, chunk)
        writer.finish(recipes)
