"""Bringing a snapshot into a folder, without losing what a job has written there.

Nodes that share a file system do this at the same moment, and any of them may be killed halfway.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from pathlib import Path
from typing import Callable

from .._job.errors import InvalidJob
from .._job.fingerprint import contents_of, former_digest
from .._job.types import SnapshotNote
from . import files, snapshots
from .packs import digest_of_pieces, pieces_of
from .sharing import OVERWRITTEN
from .snapshots import LINK, Member, Reader
from .store import Run


def update(root: Path, run: Run, note: SnapshotNote, note_path: Path) -> SnapshotNote:
    """Go from the snapshot that the note describes to the run's, and return the new note."""
    digest = run.intent["snapshot"]
    with snapshots.read(run.job.store, digest) if digest else contextlib.nullcontext() as reader:
        coming = _contents_in(reader) if reader else {}
        shipped = note["contents"] if "contents" in note else _recalled(root, run, note, coming)
        # Should this be cut short, the folder matches neither snapshot, and holds files of both.
        partial = note.get("partial", {})
        partial = {**partial, **{name: sorted({content, *partial.get(name, ())}) for name, content in coming.items()}}
        incomplete = SnapshotNote(digest="incomplete", files=note["files"], contents=shipped, partial=partial)
        files.replace(note_path, incomplete)
        merge = _Merge(root, shipped, partial, coming)
        staying = merge.drop_the_rest()
        if reader:
            extract(reader, root, lambda member: member.name if merge.make_way(member) else None)
    return {"digest": digest, "files": list(coming), "contents": {**staying, **coming}, "notices": merge.notices}


def _recalled(root: Path, run: Run, note: SnapshotNote, coming: dict[str, str]) -> dict[str, str]:
    """The first release noted no contents. A file whose shipped content cannot be told counts as the job's."""
    with contextlib.suppress(OSError, InvalidJob), snapshots.read(run.job.store, str(note["digest"])) as reader:
        return _contents_in(reader)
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
            if not lies_inside(path, self._root):
                continue
            if not self._is_the_jobs(name, content_of(path)):
                _drop(path, coming)
            elif name in self._shipped:
                staying[name] = self._shipped[name]
        return staying

    def make_way(self, member: Member) -> bool:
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
        if member.link is None and not member.mode & 0o077 and path.is_file() and not path.is_symlink():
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
        what = "has changed both in JOB_DIR and in workdir. The job's version"
        if self._shipped.get(name) == OVERWRITTEN:
            what = "was written to while finished runs shared it, and is now as shipped. The changed version"
        self.notices.append(f"{name} {what} is kept as {kept.relative_to(self._root)}.")


def content_of(path: Path) -> str | None:
    """What tells one version of a file from another. None if there is none."""
    try:
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            return LINK + os.readlink(path)
        if not stat.S_ISREG(status.st_mode):
            return f"inode {status.st_ino} {status.st_mtime_ns}"
        with path.open("rb") as file:
            return digest_of_pieces(pieces_of(file))
    except (FileNotFoundError, NotADirectoryError):
        return None


def _contents_in(reader: Reader) -> dict[str, str]:
    return {member.name: member.content for member in reader.members}


def extract(
    reader: Reader, root: Path, destination_of: Callable[[Member], str | None] = lambda member: member.name
) -> None:
    """`destination_of` gives the name, in the member's own folder, under which it is written, if it is."""
    for member in reader.members:
        if not lies_inside(root / member.name, root):
            raise InvalidJob(f"{member.name} would be written outside {root}, through a link.")
        name = destination_of(member)
        if name is None:
            continue
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.draft_beside(path) as draft:
            if member.link is None:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, member.mode), "wb") as copy:
                    copy.writelines(reader.pieces(member))
            else:
                draft.symlink_to(member.link)
            draft.replace(path)


def merge_outputs(archive_path: Path, root: Path, node: str) -> None:
    """Add a node's outputs to those of the nodes before it. A file that differs from theirs gets the node's name."""

    def destination_of(member: Member) -> str:
        is_free = content_of(root / member.name) in (None, member.content)
        return member.name if is_free else labelled(member.name, node)

    with snapshots.read_archive(archive_path) as reader:
        extract(reader, root, destination_of)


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


def lies_inside(path: Path, root: Path) -> bool:
    return root in (path.parent.resolve() / path.name).parents and path.name != ".."
