"""Bringing a snapshot into a folder, without losing what a job has written there.

Nodes that share a file system do this at the same moment, and any of them may be killed halfway.
"""

from __future__ import annotations

import contextlib
import gzip
import hashlib
import os
import shutil
import stat
import tarfile
import zlib
from pathlib import Path
from typing import IO, Callable

from .._job.errors import InvalidJob
from .._job.fingerprint import contents_of, former_digest
from .._job.types import SnapshotNote
from . import files
from .store import Run

_DAMAGE = (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile)


def update(root: Path, run: Run, note: SnapshotNote, note_path: Path) -> SnapshotNote:
    """Go from the snapshot that the note describes to the run's, and return the new note."""
    store, digest = run.job.store, run.intent["snapshot"]
    try:
        coming = _contents_in(store.snapshot_archive(digest)) if digest else {}
    except _DAMAGE as error:
        snapshot = store.snapshot_archive(str(digest))
        snapshot.unlink(missing_ok=True)  # Or every submit of the same files would meet it.
        raise InvalidJob(f"{snapshot} was damaged ({error}). Running the job file sends it again.") from None
    shipped = note["contents"] if "contents" in note else _recalled(root, run, note, coming)
    # Should this be cut short, the folder matches neither snapshot, and holds files of both.
    partial = note.get("partial", {})
    partial = {**partial, **{name: sorted({content, *partial.get(name, ())}) for name, content in coming.items()}}
    files.replace(note_path, SnapshotNote(digest="incomplete", files=note["files"], contents=shipped, partial=partial))
    merge = _Merge(root, shipped, partial, coming)
    staying = merge.drop_the_rest()
    if digest:
        extract(store.snapshot_archive(digest), root, lambda member: member.name if merge.make_way(member) else None)
    return {"digest": digest, "files": list(coming), "contents": {**staying, **coming}, "notices": merge.notices}


def _recalled(root: Path, run: Run, note: SnapshotNote, coming: dict[str, str]) -> dict[str, str]:
    """The first release noted no contents. A file whose shipped content cannot be told counts as the job's."""
    with contextlib.suppress(OSError, *_DAMAGE):
        return _contents_in(run.job.store.snapshot_archive(str(note["digest"])))
    is_unchanged = note["digest"] in (contents_of(run.intent["snapshot"] or ""), former_digest(run.intent["spec"]))
    known = {name: coming[name] for name in note["files"] if is_unchanged and name in coming}
    return {**known, **{name: str(content_of(root / name)) for name in note["files"] if (root / name).is_symlink()}}


class _Merge:
    def __init__(
        self, root: Path, shipped: dict[str, str], partial: dict[str, list[str]], coming: dict[str, str]
    ) -> None:
        self.notices: list[str] = []
        self._root = root
        self._shipped = shipped
        self._partial = partial
        self._coming = coming

    def drop_the_rest(self) -> dict[str, str]:
        """Delete what is no longer shipped. Returns the shipped contents of the files that stay, being the job's."""
        staying = {}
        coming = {self._root / name for name in self._coming}
        for name in {*self._shipped, *self._partial} - set(self._coming):
            path = self._root / name
            if not _lies_inside(path, self._root):
                continue
            if not self._is_the_jobs(name, content_of(path)):
                _drop(path, coming)
            elif name in self._shipped:
                staying[name] = self._shipped[name]
        return staying

    def make_way(self, member: tarfile.TarInfo) -> bool:
        """Say whether the member is to be written. The job's own version is then kept under another name."""
        name, path = member.name, self._root / member.name
        is_as_before = self._shipped.get(name) == self._coming[name]
        for folder in Path(name).parents:
            if (self._root / folder).is_file():
                if is_as_before:
                    return False
                self._keep(str(folder), content_of(self._root / folder))
                with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                    (self._root / folder).unlink()
        present = content_of(path)
        if not self._is_the_jobs(name, present):
            return True
        if member.isfile() and not member.mode & 0o077 and path.is_file() and not path.is_symlink():
            with contextlib.suppress(OSError):
                path.chmod(path.stat().st_mode & 0o700)
        if not is_as_before:
            self._keep(name, present)
        return not is_as_before

    def _is_the_jobs(self, name: str, present: str | None) -> bool:
        return present not in (None, self._shipped.get(name), *self._partial.get(name, ()))

    def _keep(self, name: str, content: str | None) -> None:
        # Named after its content, so that a node which comes second finds the name taken, and overwrites nothing.
        path, tag = self._root / name, hashlib.sha256(os.fsencode(f"{name} {content}")).hexdigest()[:8]
        kept = path.with_name(f"{os.fsdecode(os.fsencode(path.name)[:200])}.kept-{tag}")
        try:
            os.link(path, kept, follow_symlinks=False)
        except (FileExistsError, FileNotFoundError):
            pass
        except OSError:  # It is a folder, or the file system has no links.
            if not os.path.lexists(kept):
                with contextlib.suppress(FileNotFoundError):
                    path.rename(kept)
        self.notices.append(
            f"{name} has changed both in JOB_DIR and in workdir. "
            f"The job's version is kept as {kept.relative_to(self._root)}."
        )


def content_of(path: Path) -> str | None:
    """What tells one version of a file from another. None if there is none."""
    try:
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            return f"link {os.readlink(path)}"
        if not stat.S_ISREG(status.st_mode):
            return f"inode {status.st_ino} {status.st_mtime_ns}"
        with path.open("rb") as file:
            return _digest_of(file)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _digest_of(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in iter(lambda: file.read(1 << 20), b""):
        digest.update(piece)
    return digest.hexdigest()[:32]


def _contents_in(archive_path: Path) -> dict[str, str]:
    with tarfile.open(archive_path) as archive:
        return {
            member.name: f"link {member.linkname}" if member.issym() else _digest_of(_opened(archive, member))
            for member in archive
        }


def _opened(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    source = archive.extractfile(member)
    assert source is not None
    return source


def extract(
    archive_path: Path, root: Path, destination_of: Callable[[tarfile.TarInfo], str | None] = lambda member: member.name
) -> None:
    """`place` gives the name, in the member's own folder, under which it is written, if it is."""
    with tarfile.open(archive_path) as archive:
        for member in archive:
            if not _lies_inside(root / member.name, root):
                raise InvalidJob(f"{member.name} would be written outside {root}, through a link.")
            name = destination_of(member)
            if name is None:
                continue
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with files.draft_beside(path) as draft:
                if member.issym():
                    draft.symlink_to(member.linkname)
                else:
                    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, member.mode), "wb") as copy:
                        shutil.copyfileobj(_opened(archive, member), copy)
                draft.replace(path)


def merge_outputs(archive_path: Path, root: Path, node: str) -> None:
    """Add a node's outputs to those of the nodes before it. A file that differs from theirs gets the node's name."""
    coming = _contents_in(archive_path)

    def destination_of(member: tarfile.TarInfo) -> str:
        is_free = content_of(root / member.name) in (None, coming[member.name])
        return member.name if is_free else labelled(member.name, node)

    extract(archive_path, root, destination_of)


def labelled(name: str, label: str) -> str:
    """The name for a second version of a file, as metrics@node02.json."""
    stem, suffix = os.path.splitext(name)
    return f"{stem}@{label.replace('/', '_')}{suffix}"


def _drop(path: Path, coming: set[Path]) -> None:
    """Delete a file that is no longer shipped, and the empty folders that are in the way of one that is."""
    with contextlib.suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):  # Another node is ahead.
        path.unlink()
    for folder in path.parents:
        if not coming.isdisjoint([folder, *folder.parents]):
            with contextlib.suppress(OSError):
                folder.rmdir()


def _lies_inside(path: Path, root: Path) -> bool:
    return root in (path.parent.resolve() / path.name).parents and path.name != ".."
