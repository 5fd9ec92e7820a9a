"""Reading a stored snapshot."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from .store import Store


@contextlib.contextmanager
def archive(store: Store, digest: str) -> Iterator[Path]:
    """The snapshot as a tar.gz, for a back end that takes it elsewhere. The file may go when the block ends."""
    yield store.snapshot_archive(digest)
