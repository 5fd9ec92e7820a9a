"""The files that finished JOB_DIRs share, as a removal counts and frees them."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from pathlib import Path

from .._job.errors import InvalidJob
from .._job.messages import DiskRow, Request
from .._machine import disk
from .._store import files, sharing
from .._store.data_root import data_root_of
from .._store.store import Run, Store
from .ageing import intent_of


class Pooled:
    def __init__(self, store: Store, runs: list[Run], request: Request) -> None:
        self._is_check = request["check"]
        data_roots = {Path(intent["data_root"]) for intent in map(intent_of, runs) if intent}
        with contextlib.suppress(InvalidJob):  # A variable in it has no value now.
            data_roots.add(data_root_of(store, request["site"], request["host"]))
        self._pools = {sharing.pool_in(root.resolve()) for root in data_roots}
        self.inodes = set(map(disk.inode_of, self._statuses().values()))  # No job's own size includes these.

    def _statuses(self) -> dict[Path, os.stat_result]:
        found = {}
        for pool in (pool for pool in self._pools if not pool.is_symlink()):
            with contextlib.suppress(PermissionError):  # It is not the user's, and has never been used.
                for name in set(files.names_in(pool)) - {files.IGNORE_MARKER}:
                    with contextlib.suppress(FileNotFoundError):
                        found[pool / name] = (pool / name).lstat()
        return found

    def clear(self, row: DiskRow, purged: list[Path]) -> DiskRow:
        """Delete those that no JOB_DIR has, and add them all to the row. In a check, those `purged` are still there.

        A folder that takes a link at the same moment keeps its file, which is then only shared no further.
        """
        going = Counter(map(disk.inode_of, disk.statuses_under(purged if self._is_check else [])))
        freed, kept = row["freed_bytes"], row["kept_bytes"]
        for path, status in self._statuses().items():
            if status.st_nlink - going[disk.inode_of(status)] > 1:
                kept += disk.bytes_of(status)
                continue
            freed += disk.bytes_of(status)
            if not self._is_check:
                path.unlink(missing_ok=True)
        return {**row, "freed_bytes": freed, "kept_bytes": kept}
