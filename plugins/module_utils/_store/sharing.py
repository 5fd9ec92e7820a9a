"""JOB_DIRs whose runs have succeeded share their unchanged shipped files, by read-only hard links into a *pool*.

Whoever may write in a JOB_DIR first takes a *hold* on it, which copies those files apart. There are no locks, and a
process on another node cannot be seen. So both sides make each change from a folder of drafts, and one that deletes
that folder has stopped the other for good, be it slow or dead.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from .._job.typed import TypedDict
from .._job.types import Intent, SnapshotNote
from .._machine import disk
from . import files
from .job_dir import NOTES, SHIPPED, starting_folder, starts_elsewhere
from .packs import digest_of_pieces, pieces_of
from .store import Run

# In place of a shipped file's digest, once somebody has written to it while it was shared.
OVERWRITTEN = "overwritten"
# Folders in JOB_DIR's notes.
_HOLD, _RUNS_HOLD, _SHARING, _SHARED = "hold-", "hold-run-", "sharing-", "shared"
_VISITORS_HOLD = "hold-visited"
_LIST = "files.json"
_WAS_SHARED = "was-shared"
_WRITE_BITS = 0o222


class _List(TypedDict):
    files: dict[str, tuple[int, int]]  # The mode and the modification time that each had as the folder's own.


def pool_in(data_root: Path) -> Path:
    return data_root / f".shared-{os.geteuid()}"  # Several users may have one jobyard_data.


def shared_in(root: Path) -> dict[str, tuple[int, int]]:
    """The files of a JOB_DIR that may be shared, each with its own mode and modification time."""
    if not files.exists(root / NOTES / _SHARED):
        return {}
    with contextlib.suppress(files.UnreadableRecord):
        listed = files.read(root / NOTES / _SHARED / _LIST, _List)
        if listed:
            return listed["files"]
    # A list that is damaged or deleted must not let a job write to shared files.
    found, note = {}, files.read(root / SHIPPED, SnapshotNote)
    for name in note["files"] if note else ():
        with contextlib.suppress(OSError):
            status = (root / name).lstat()
            if status.st_nlink > 1 and not status.st_mode & _WRITE_BITS:
                mtime_ns = min(status.st_mtime_ns, (root / SHIPPED).stat().st_mtime_ns)
                found[name] = stat.S_IMODE(status.st_mode) | stat.S_IWUSR, mtime_ns
    return found


def reserve(run: Run) -> None:
    """Keep the runs ahead from sharing the JOB_DIR. The hold lasts until this run has succeeded, or a later begins."""
    if _has_shipped_files(run.intent):
        Path(run.intent["job_dir"], NOTES, f"{_RUNS_HOLD}{run.number}").mkdir(exist_ok=True)


def take_over(run: Run) -> None:
    """Make the files that the run starts among its own."""
    reserve(run)
    notes = Path(run.intent["job_dir"], NOTES)
    for name in files.names_in(notes):
        number = name[len(_RUNS_HOLD) :]
        if name.startswith(_RUNS_HOLD) and number.isdecimal() and int(number) < run.number:
            with contextlib.suppress(OSError):  # Another node is ahead.
                (notes / name).rmdir()
    _copy_apart_for(run.intent)


@contextlib.contextmanager
def held(intent: Intent) -> Iterator[None]:
    """For what may write in JOB_DIR beside the attempts. It can outlast the run."""
    hold = Path(intent["job_dir"], NOTES, _HOLD + os.urandom(8).hex())
    if _has_shipped_files(intent):
        hold.mkdir()
    try:
        _copy_apart_for(intent)
        yield
    finally:
        with contextlib.suppress(OSError):
            hold.rmdir()


def _has_shipped_files(intent: Intent) -> bool:
    return bool(intent["snapshot"]) or files.exists(Path(intent["job_dir"], SHIPPED))


def _copy_apart_for(intent: Intent) -> None:
    own = Path(intent["job_dir"]).resolve()
    _copy_apart(own)
    if starts_elsewhere(intent):  # It may start in another job's JOB_DIR.
        start, data_root = starting_folder(intent).resolve(), Path(intent["data_root"]).resolve()
        for folder in (start, *start.parents):
            may_write = folder != own and os.access(folder / NOTES, os.W_OK)
            if may_write and (data_root in folder.parents or files.exists(folder / SHIPPED)):
                # It stays for good, which only costs space: the last of a job's nodes and hooks cannot be told.
                (folder / NOTES / _VISITORS_HOLD).mkdir(exist_ok=True)
                _copy_apart(folder)


def _copy_apart(root: Path) -> None:
    notes = root / NOTES
    for name in files.names_in(notes):
        if name.startswith(_SHARING):
            _revoke(notes / name)
    while _SHARED in files.names_in(notes):
        shared, note = shared_in(root), files.read(root / SHIPPED, SnapshotNote)
        (notes / _WAS_SHARED).touch()
        try:
            for name in _within_reach(root, shared):
                _copy(root, name, *shared[name], note)
            _revoke(notes / _SHARED)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESTALE):  # With these, another node is deleting the drafts.
                raise
    refresh(root)


def _copy(root: Path, name: str, mode: int, mtime_ns: int, note: SnapshotNote | None) -> None:
    # The draft comes first. If another node finishes and its job writes to the file, the draft has gone by then.
    with files.draft_beside(root / NOTES / _SHARED / "copy") as draft:
        with open(draft, "xb", opener=files.open_private) as copy, _opened(root / name) as original:
            status = original and os.fstat(original.fileno())
            if not original or not status or (status.st_nlink == 1 and status.st_mode & _WRITE_BITS):
                return
            copy.writelines(pieces_of(original))
            original.seek(0)
            content = digest_of_pieces(pieces_of(original))
        if note and content != note["contents"].get(name):
            mtime_ns = status.st_mtime_ns
            if status.st_nlink > 1:  # Root may have done so through any folder. The next run gets the shipped file.
                note["digest"], note["contents"][name] = "incomplete", OVERWRITTEN
                files.replace(root / SHIPPED, note)
        draft.chmod(mode)
        os.utime(draft, ns=(time.time_ns(), mtime_ns))
        draft.replace(root / name)


def _revoke(drafts: Path) -> None:
    while drafts.name in files.names_in(drafts.parent):
        try:
            disk.delete(drafts)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EBUSY, errno.ESTALE):  # These mean that it is still in use.
                raise
            time.sleep(0.05)


def refresh(root: Path) -> None:
    """For up to a minute after another node has copied a file apart, NFS would lead this one to the shared file."""
    if files.exists(root / NOTES / _WAS_SHARED):
        note = files.read(root / SHIPPED, SnapshotNote)
        _within_reach(root, note["files"] if note else [])


def _within_reach(root: Path, names: Iterable[str]) -> list[str]:
    """Those with no link on their way. It opens each folder, which makes NFS ask again what that holds."""
    folders = {name: os.path.dirname(name) for name in names}
    reached = set()
    for folder in sorted({root / parent for each in set(folders.values()) for parent in Path(each, "_").parents}):
        if folder == root or folder.parent in reached:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
                reached.add(folder)
    inside = {each for each in set(folders.values()) if root / each in reached}
    return [name for name, folder in folders.items() if folder in inside]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes] | None]:
    """None unless it is a plain file that can be read."""
    with contextlib.ExitStack() as stack:
        file = None
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if stat.S_ISREG(path.lstat().st_mode):
                file = stack.enter_context(path.open("rb"))
        yield file


def share(run: Run, is_stopping: Callable[[], bool]) -> None:
    """For a run or point that has succeeded. Of nodes that have the same folder, the first does the work."""
    if run.intent["snapshot"]:
        with contextlib.suppress(OSError):
            Path(run.intent["job_dir"], NOTES, f"{_RUNS_HOLD}{run.number}").rename(_drafts_of(run))
            go_on(run, is_stopping)


def go_on(run: Run, is_stopping: Callable[[], bool]) -> None:
    """Take up the sharing, if it has begun and was stopped. It only saves space, so any fault just ends it."""
    drafts = _drafts_of(run)
    if not run.intent["snapshot"] or not drafts.exists():
        return
    with contextlib.suppress(OSError, files.UnreadableRecord):
        if not any(name.startswith(_HOLD) for name in files.names_in(drafts.parent)):
            _share(Path(run.intent["job_dir"]).resolve(), Path(run.intent["data_root"]), drafts, is_stopping)
    if not is_stopping():
        with contextlib.suppress(OSError):
            disk.delete(drafts)


def _drafts_of(run: Run) -> Path:
    return Path(run.intent["job_dir"], NOTES, _SHARING + run.intent["key"])


def _share(root: Path, data_root: Path, drafts: Path, is_stopping: Callable[[], bool]) -> None:
    note, pool, owner = files.read(root / SHIPPED, SnapshotNote), pool_in(data_root), drafts.stat().st_uid
    pool.mkdir(mode=0o700, exist_ok=True)
    is_private = pool.lstat().st_uid == owner and not pool.lstat().st_mode & 0o077
    if not note or "contents" not in note or not is_private:  # Release 0.1.0 noted no contents.
        return
    (pool / files.IGNORE_MARKER).touch()
    if not shared_in(root):
        listed, shipped_ns = _List(files={}), (root / SHIPPED).stat().st_mtime_ns
        for name in _within_reach(root, note["files"]):
            if is_stopping():
                return
            status = _status_if_as_shipped(root / name, note["contents"][name], shipped_ns)
            if status and status.st_uid == owner and os.access((root / name).parent, os.W_OK):
                listed["files"][name] = stat.S_IMODE(status.st_mode), status.st_mtime_ns
        draft = files.draft_name(drafts / _SHARED)
        draft.mkdir()
        files.replace(draft / _LIST, listed)
        with contextlib.suppress(OSError):  # Another node's list has come first, or the drafts have been revoked.
            draft.rename(root / NOTES / _SHARED)
    for name, (_, mtime_ns) in shared_in(root).items():
        if is_stopping():
            return
        status = (root / name).lstat()
        if (status.st_nlink, status.st_mtime_ns) == (1, mtime_ns):
            _link(root / name, status, note["contents"][name], pool, drafts)


def _status_if_as_shipped(path: Path, content: str, shipped_ns: int) -> os.stat_result | None:
    """A file that the job has touched, or has given a second name, is the job's."""
    with _opened(path) as file:
        status = file and os.fstat(file.fileno())
        if file and status and status.st_nlink == 1 and status.st_mtime_ns <= shipped_ns:
            return status if digest_of_pieces(pieces_of(file)) == content else None
    return None


def _link(path: Path, own: os.stat_result, content: str, pool: Path, drafts: Path) -> None:
    """Put the pool's file in its place, or give it to the pool."""
    mode = stat.S_IMODE(own.st_mode) & ~_WRITE_BITS
    pooled = pool / f"{content}-{mode:o}-{own.st_gid}"
    for _ in range(3):
        with files.draft_beside(drafts / "link") as draft:
            try:
                os.link(pooled, draft)
                if _is_intact(draft, content, mode):
                    draft.replace(path)
                    return
            except FileNotFoundError:
                with contextlib.suppress(FileExistsError):  # Another folder's has come first.
                    os.link(path, draft)
                    draft.chmod(mode)
                    os.link(draft, pooled)
                    return
                continue
            except OSError as error:
                if error.errno != errno.EMLINK:
                    raise
        # It stays in the pool, so that its last folder still knows it for a shared file.
        with contextlib.suppress(FileNotFoundError):
            pooled.rename(f"{pooled}-{os.urandom(4).hex()}")


def _is_intact(path: Path, content: str, mode: int) -> bool:
    with _opened(path) as file:
        if not file or stat.S_IMODE(os.fstat(file.fileno()).st_mode) != mode:
            return False
        return digest_of_pieces(pieces_of(file)) == content
