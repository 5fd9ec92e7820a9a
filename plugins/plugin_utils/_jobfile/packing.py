"""Packing those parts of a snapshot that a host lacks."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ...module_utils._job.errors import InvalidJob
from ...module_utils._job.messages import Archive
from ...module_utils._store import packs
from ...module_utils._store.snapshots import members_in
from . import chunking
from .snapshot import Snapshot


class Holdings(NamedTuple):
    """What a host has already."""

    bases: list[str]
    pages: list[str]  # With a page, it has the files that this lists.
    lacking: Callable[[list[str]], list[str]]  # Asks it about files or chunks, by their digests.


NOTHING = Holdings([], [], list)


class _Span(NamedTuple):
    """Where a chunk lies."""

    content: str  # The file's digest.
    offset: int
    size: int


class Packer:
    """Several hosts' threads use it at once. Those that lack the same get one pack."""

    def __init__(self, snapshot: Snapshot, scratch: Path) -> None:
        self._root = snapshot["root"]
        self._folder = scratch / f"snapshot-{os.urandom(8).hex()}"
        self._folder.mkdir()
        members = [source.member for source in snapshot["sources"]]
        manifest = io.BytesIO(b"".join(member.line() for member in members))
        self._pages = {packs.digest_of(page): page for page in chunking.chunks(manifest)}
        self._paths = {member.content: path for path, member in snapshot["sources"] if member.link is None}
        self._sizes = {member.content: member.size for member in members}
        self._spans: dict[str, _Span] = {}
        self._recipes: dict[str, list[str]] = {}
        self._packs: dict[tuple[str, ...], Path] = {}
        self._is_secured = False
        self._lock = threading.Lock()

    def secure(self) -> None:
        """Go on from copies of the files, since they may change before it is known what a host lacks."""
        with self._lock, self._reading():
            for content in () if self._is_secured else self._paths:
                with (self._folder / content).open("wb") as copy:
                    for piece in self._pieces(content):
                        copy.write(piece)
                self._paths[content] = self._folder / content
            self._is_secured = True

    def archive(self, held: Holdings = NOTHING) -> Archive:
        """The questions go from pages to files to chunks, so that they too grow only with what has changed."""
        pages = [page for page in self._pages if page not in held.pages]
        listed = {each.content: None for page in pages for each in members_in(self._pages[page]) if each.link is None}
        contents = held.lacking(list(listed)) if listed else []
        with self._lock, self._reading():
            parts = {content: self._chunks_of(content) for content in contents}
        recipes = {content: chunks for content, chunks in parts.items() if chunks != [content]}
        in_recipes = list({chunk: None for chunks in recipes.values() for chunk in chunks})
        whole = [content for content in contents if content not in recipes]
        chunks = list(dict.fromkeys([*pages, *whole, *(held.lacking(in_recipes) if in_recipes else ())]))
        with self._lock, self._reading():
            return {"path": self._pack(chunks, recipes), "pages": list(self._pages), "bases": held.bases}

    def _chunks_of(self, content: str) -> list[str]:
        if self._sizes[content] <= chunking.LEAST_BYTES:
            self._spans[content] = _Span(content, 0, self._sizes[content])
            return [content]
        if content not in self._recipes:
            recipe, offset = [], 0
            for piece in self._pieces(content):
                recipe.append(packs.digest_of(piece))
                self._spans[recipe[-1]] = _Span(content, offset, len(piece))
                offset += len(piece)
            self._recipes[content] = recipe
        return self._recipes[content]

    def _pieces(self, content: str) -> Iterator[bytes]:
        whole = hashlib.sha256()
        with self._paths[content].open("rb") as file:
            for piece in chunking.chunks(file):
                whole.update(piece)
                yield piece
        if not whole.hexdigest().startswith(content):
            raise self._changed()

    def _pack(self, chunks: list[str], recipes: dict[str, list[str]]) -> Path:
        key = (*chunks, *recipes)
        if key not in self._packs:
            path = self._folder / f"{len(self._packs)}.pack"
            with path.open("wb") as file:
                writer = packs.PackWriter(file)
                for digest in chunks:
                    writer.add(digest, packs.compressed(self._chunk(digest)))
                writer.finish(recipes)
            self._packs[key] = path
        return self._packs[key]

    def _chunk(self, digest: str) -> bytes:
        if digest in self._pages:
            return self._pages[digest]
        content, offset, size = self._spans[digest]
        with self._paths[content].open("rb") as file:
            file.seek(offset)
            data = file.read(size)
        if packs.digest_of(data) != digest:
            raise self._changed()
        return data

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise self._changed() from None
        except OSError as error:
            raise InvalidJob(f"workdir: {self._root} cannot be packed: {error}.") from None

    def _changed(self) -> InvalidJob:
        return InvalidJob(
            f"workdir: {self._root} changed while it was being packed. List files that change in .gitignore."
        )
