"""Reading a stored snapshot.

A snapshot is a folder of packs. They hold its files' contents and its *manifest*, which has a line for each file and
is cut into *pages*. Release 0.1.0 stored a tar.gz instead, and a back end that has no store on its nodes takes one.
"""

from __future__ import annotations

import contextlib
import gzip
import json
import tarfile
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from .._job.errors import InvalidJob
from .._job.typed import TypedDict, known
from .._machine import disk
from . import files
from .packs import Contents, Damaged, Pack, compressed, decompressed, digest_of_pieces, pieces_of
from .store import Store

PAGES = "pages.json"
PACK_SUFFIX = ".pack"
# In the folder of a snapshot that shares a pack with a damaged one. No further snapshot draws on it.
SUSPECT = "suspect"
LINK = "link "
_DAMAGE = (Damaged, tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile)


class Pages(TypedDict):
    pages: list[str]  # Their digests, in order.


class Member(NamedTuple):
    """A line of the manifest."""

    name: str
    mode: int
    size: int
    content: str  # A file's digest, or LINK and a link's destination.

    @property
    def link(self) -> str | None:
        return self.content[len(LINK) :] if self.content.startswith(LINK) else None

    def line(self) -> bytes:
        return json.dumps(self).encode() + b"\n"


def members_in(page: bytes) -> list[Member]:
    return [Member(*fields) for fields in json.loads(b"[" + b",".join(page.splitlines()) + b"]")]


class Reader(Protocol):
    members: list[Member]

    def pieces(self, member: Member) -> Iterable[bytes]:
        """A file's content."""


class PackReader:
    def __init__(self, pages: list[str], contents: Contents) -> None:
        self._contents = contents
        self.members = [member for page in pages for member in members_in(decompressed(contents.chunk(page)))]

    def chunks(self, member: Member) -> Iterator[bytes]:
        return map(self._contents.chunk, self._contents.chunks_of(member.content))

    def pieces(self, member: Member) -> Iterator[bytes]:
        return map(decompressed, self.chunks(member))


class TarReader:
    def __init__(self, archive: tarfile.TarFile) -> None:
        self._archive = archive
        self._entries: dict[str, tarfile.TarInfo] = {}
        self.members = []
        for entry in archive:
            self._entries[entry.name] = entry
            content = LINK + entry.linkname if entry.issym() else digest_of_pieces(self._pieces(entry))
            self.members.append(Member(entry.name, entry.mode, entry.size, content))

    def pieces(self, member: Member) -> Iterator[bytes]:
        return self._pieces(self._entries[member.name])

    def _pieces(self, entry: tarfile.TarInfo) -> Iterator[bytes]:
        return pieces_of(known(self._archive.extractfile(entry)))


def packs_in(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(files.names_in(folder)) if name.endswith(PACK_SUFFIX)]


def pages_in(folder: Path) -> list[str]:
    try:
        note = files.read(folder / PAGES, Pages)
    except files.UnreadableRecord:
        note = None
    if not note:
        raise Damaged(f"{PAGES} cannot be read")
    return note["pages"]


@contextlib.contextmanager
def read_folder(folder: Path) -> Iterator[PackReader]:
    with contextlib.ExitStack() as stack:
        packs = [Pack(path, stack.enter_context(path.open("rb"))) for path in packs_in(folder)]
        yield PackReader(pages_in(folder), Contents(packs))


@contextlib.contextmanager
def read_archive(path: Path) -> Iterator[TarReader]:
    with tarfile.open(path) as archive:
        yield TarReader(archive)


@contextlib.contextmanager
def read(store: Store, digest: str) -> Iterator[Reader]:
    """One that turns out to be damaged is deleted, or every submit of the same files would meet it."""
    is_folder = files.exists(store.snapshot_folder(digest))
    path = store.snapshot_folder(digest) if is_folder else store.snapshot_archive(digest)
    if not path.exists():
        raise InvalidJob(f"{store.snapshot_folder(digest)} is missing. Running the job file sends it again.")
    try:
        with read_folder(path) if is_folder else read_archive(path) as reader:
            yield reader
    except _DAMAGE as error:
        _discard(path)
        raise InvalidJob(f"{path} was damaged ({error}). Running the job file sends it again.") from None


def _discard(path: Path) -> None:
    packs = {pack.name for pack in packs_in(path)}
    for other in path.parent.iterdir():
        with contextlib.suppress(OSError):
            if packs.intersection(files.names_in(other)):
                (other / SUSPECT).touch()
    aside = files.draft_name(path)
    with contextlib.suppress(FileNotFoundError):  # Another node is ahead.
        path.rename(aside)
        disk.delete(aside)


@contextlib.contextmanager
def archive(store: Store, digest: str, without: Collection[str] = ()) -> Iterator[Path]:
    """The snapshot as a tar.gz, for a back end that takes it elsewhere. The file may go when the block ends."""
    if not files.exists(store.snapshot_folder(digest)) and store.snapshot_archive(digest).exists():
        yield store.snapshot_archive(digest)
        return
    # Without a name, a killed writer leaves nothing. /tmp may be too small.
    with tempfile.TemporaryFile(dir=store.path) as file:
        with read(store, digest) as reader:
            if not isinstance(reader, PackReader):
                raise AssertionError("only a snapshot in packs is made into an archive")
            reader.members = [member for member in reader.members if member.name not in without]
            file.writelines(_as_tar_gz(reader))
        file.seek(0)
        yield Path(f"/dev/fd/{file.fileno()}")


def _as_tar_gz(reader: PackReader) -> Iterator[bytes]:
    """The chunks go in as they are stored, which spares compressing them again."""
    padding = b""
    for member in reader.members:
        entry = tarfile.TarInfo(member.name)
        if member.link is None:
            entry.mode, entry.size = member.mode, member.size
        else:
            entry.type, entry.linkname = tarfile.SYMTYPE, member.link
        yield compressed(padding + entry.tobuf())
        for chunk in reader.chunks(member) if member.link is None else ():
            decompressed(chunk)  # Damage has to be found here, where it can be mended.
            yield chunk
        padding = bytes(-entry.size % tarfile.BLOCKSIZE)
    yield compressed(padding + bytes(tarfile.RECORDSIZE))
