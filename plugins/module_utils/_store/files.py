"""Files that are written once and whole, without locks, which NFS and Lustre may not honour."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

from .._job.errors import Unreachable
from .._job.typed import Declared

FORMAT = 1
_Content = TypeVar("_Content", bound=Declared)
# A folder that holds a file of this name is never part of a snapshot.
IGNORE_MARKER = ".jobyard-ignore"


class UnreadableRecord(Unreachable):
    pass


def now() -> str:
    return stamp(time.time())


def stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def draft_name(path: Path) -> Path:
    """A name to prepare something under before it takes its place. It tells what a killed writer has left behind."""
    return path.with_name(f".draft-{os.urandom(8).hex()}-{path.name[:32]}")


@contextlib.contextmanager
def draft_beside(path: Path) -> Iterator[Path]:
    draft = draft_name(path)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def drafted(name: str) -> str:
    """The beginning of the name that a draft was meant to have. Any other name is returned as it is."""
    return name.split("-", 2)[-1] if name.startswith(".draft-") else name


def _write(path: Path, content: Declared) -> None:
    with open(path, "x", encoding="utf-8", opener=open_private) as file:
        file.write(json.dumps({**content, "format": FORMAT}) + "\n")
        file.flush()
        os.fsync(file.fileno())


def publish(path: Path, content: Declared) -> bool:
    """Create the file unless it exists. Of any number of racing callers, exactly one gets True."""
    with draft_beside(path) as draft:
        try:
            _write(draft, content)
        except OSError:
            if path.exists():  # Losing takes no space on the disk.
                return False
            raise
        try:
            os.link(draft, path)
        except FileExistsError:
            # Over NFS, a link that succeeded is reported as taken if its reply was lost.
            return draft.stat().st_nlink == 2
        return True


def replace(path: Path, content: Declared) -> None:
    with draft_beside(path) as draft:
        _write(draft, content)
        draft.replace(path)


def exists(path: Path) -> bool:
    """NFS remembers for up to a minute that a file was absent. Opening its folder makes it ask the server again."""
    if path.exists():
        return True
    with contextlib.suppress(OSError):
        os.close(os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY))
    return path.exists()


def read(path: Path, kind: type[_Content] | None = None) -> _Content | None:
    """`kind` declares what the file holds. Only mypy looks at it."""
    try:
        if not exists(path):
            return None
        content: dict[str, Any] = json.loads(path.read_bytes())
        version = int(content.pop("format"))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UnreadableRecord(f"{path} cannot be read ({error})") from None
    if version > FORMAT:
        raise UnreadableRecord(f"{path} was written by a newer jobyard (format {version}); upgrade to read it")
    return cast(_Content, content)


def age(path: Path) -> float:
    """In seconds, by the clock of the file system, which need not agree with this machine's."""
    with draft_beside(path) as draft:
        draft.touch()
        return draft.stat().st_mtime - path.stat().st_mtime


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
