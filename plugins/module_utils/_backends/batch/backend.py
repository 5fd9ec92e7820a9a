"""A batch scheduler, as seen from a login node that shares its file system with the nodes."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from ..._job.types import Arrays, Receipt, Site, Status
from ..._store import after
from ..._store.store import Run, Store
from ..base import Backend, Refused, Unclear
from . import login_cache
from .commands import Silence
from .dialect import Dialect
from .polling import Polling
from .queue import cluster_of, tag_of

if TYPE_CHECKING:
    from ..._job.messages import Request

_SEARCH_TIMEOUT = 45


class BatchBackend(Backend):
    can_amend = True
    is_filed_by_host = False
    dialect: type[Dialect]
    polling = Polling

    def __init__(self, site: Site, is_following: bool = False) -> None:
        super().__init__(site, is_following)
        self._commands = self.dialect(site)
        self._polling = self.polling(self._commands, is_following)

    @classmethod
    def prepare_site(cls, store: Store, request: Request) -> None:
        login_cache.recall(cls.dialect, store, request)

    def after_login(self, store: Store, request: Request) -> None:
        login_cache.refresh(self.dialect, self, store, request)

    def target_folder(self, host: str) -> str:
        # Login nodes of one cluster are one target, and clusters that share a home are not.
        name = re.sub(r"[^\w.@-]", "", self._commands.cluster_name())
        return f"{self.site['backend']}-{name}"

    def poll(self, runs: list[Run]) -> list[Status | None]:
        return self._polling.poll(runs)

    def _ids_ahead(self, run: Run) -> list[str]:
        is_queued = run.intent["spec"]["if_active"] == "queue"
        return self.live_ids([*(run.ahead() if is_queued else []), *after.awaited(run)])

    def live_ids(self, runs: list[Run]) -> list[str]:
        """A scheduler may refuse a dependency on an id that it has forgotten."""
        known = {number for run in runs for number in all_ids(run)}
        tags = [tag_of(run) for run in runs]
        clusters = set(map(cluster_of, runs))
        live = [job for cluster in clusters for job in self._commands.listing(cluster).values() if job.is_live]
        comments = {job.id.partition("_")[0]: job.comment for job in live}
        ours = [
            number for number, comment in comments.items() if number in known or any(tag in comment for tag in tags)
        ]
        return sorted(ours, key=int)

    def _search(self, find: Callable[[], Receipt | None], unclear: Unclear) -> Receipt:
        # A submit can time out after the scheduler has accepted the job, or before it gets round to it.
        deadline, answers = time.monotonic() + _SEARCH_TIMEOUT, 0
        while answers < 3 and time.monotonic() < deadline:
            with contextlib.suppress(Silence):
                receipt = find()
                if receipt:
                    return receipt
                answers += 1
            time.sleep(1)
        raise Unclear(f"{unclear}\nIt was not found there, and can no longer start. Submit it again.")


def make_folders(folders: Iterable[Path]) -> None:
    try:
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Refused(f"The folder {error.filename} cannot be made: {error.strerror}.") from None


def first_ids(run: Run) -> list[str]:
    sent = run.read("arrays", Arrays)
    return sent["ids"] if sent else []


def all_ids(run: Run) -> set[str]:
    later = [each for index in run.begun_tasks() for each in run.one_task(index).later_submissions()]
    return {*first_ids(run), *run.native_ids(), *(receipt["native_id"] for receipt in later)}
