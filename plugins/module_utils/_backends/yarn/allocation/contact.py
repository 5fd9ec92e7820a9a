"""An application master's contact with the ResourceManager and with HDFS. Either may be away for a while."""

from __future__ import annotations

import math
import time
from typing import Callable, TypeVar

from ...._job.errors import Unreachable
from ...._job.typed import Declared
from ...._job.types import Outcome
from ...._store.store import Run
from .. import ledger
from ..staging import CANCELLED_POINTS, claim_of
from ..types import CancelledPoints
from ..web import Denied
from ..wire.protocol import Container, Exit, Scheduler, Superseded
from ..wire.rpc import RpcError
from .context import TIMEOUT, ContainerContext, with_retries
from .growing_copy import GrowingCopy

_T = TypeVar("_T")
MASTER_TOKEN = "YARN_AM_RM_TOKEN"
_LOOK_INTERVAL = 1.0


class Contact:
    """Only the main thread talks through it. The gangs' threads read `exits`, and call `note` and `is_cut_off`."""

    def __init__(self, context: ContainerContext) -> None:
        self._context = context
        token = next(token for token in context.tokens.values() if token.kind == MASTER_TOKEN)
        addresses = [(host, port) for host, port in context.described["schedulers"]]
        self.scheduler = Scheduler(addresses, token, context.host, context.longest_call)
        self.granted: list[Container] = []
        self.exits: dict[str, Exit] = {}
        self.trouble: Exception | None = None  # Why the last heartbeat failed.
        self.hdfs_trouble: Exception | None = None  # The latest, which may have passed.
        self.refusal: Denied | None = None  # Why HDFS has shut the master out, as when its token has been cancelled.
        self._heard_at = self._looked_at = time.monotonic()
        self._denied_since = math.inf

    def take_office(self, number: int) -> None:
        """Become the run's master of this number."""
        self._successor = claim_of(number + 1)
        staging = self._context.staging
        self.ledger = GrowingCopy(self._context.run.path / "ledger", staging.hdfs, staging.ledger(number))

    def note(self, part: Run, attempt: int | None, name: str, content: Declared | None = None) -> int:
        """Enter a part of the local store into the ledger, and return how far that must be copied to hold it."""
        content = content or (part if attempt is None else part.attempt(attempt)).read(name, Declared) or {}
        with self.ledger.source.open("ab", buffering=0) as file:
            file.write(ledger.entry(part, attempt, name, content))
        return self.ledger.size()

    def keep_up(self) -> None:
        """Raises Superseded if this master has been given up."""
        self.beat()
        began = time.monotonic()
        if began - self._looked_at >= _LOOK_INTERVAL or self.ledger.is_behind():
            self._looked_at = began
            try:
                self._look_or_note_refusal()
                self._heard_at = began
                self.ledger.catch_up()
            except Unreachable as error:
                self.hdfs_trouble = error

    def _look_or_note_refusal(self) -> None:
        """A master that cannot see a cancel or a successor must not run on."""
        since, self._denied_since = min(self._denied_since, time.monotonic()), math.inf
        try:
            self.look()
        except Denied as denial:
            self._denied_since = since
            if time.monotonic() - since > self._context.timeouts["silence"]:
                self.refusal = denial
            raise

    def beat(self) -> None:
        began = time.monotonic()
        try:
            granted, exits = self.scheduler.heartbeat()
        except (OSError, RpcError) as error:
            self.trouble = error
            return
        self.trouble, self._heard_at = None, began
        self.granted += granted
        self.exits.update({each.container_id: each for each in exits})

    def look(self) -> None:
        run, staging = self._context.run, self._context.staging
        parts = staging.parts()
        if self._successor in parts:
            raise Superseded("Another application master has taken over, or the run has been given up.")
        if "cancel" in parts and not run.is_cancelled():
            run.publish("cancel", staging.read("cancel", Outcome))
        for part in parts:
            if part.startswith(CANCELLED_POINTS) and not run.has(part):
                cancelled = staging.read(part, CancelledPoints)
                for index in cancelled["indices"]:
                    run.one_task(index).ask_to_stop_alone()
                run.publish(part, cancelled)

    def is_cut_off(self) -> bool:
        """A master that hears from neither YARN nor HDFS may have a successor, which waits only so long."""
        return time.monotonic() - self._heard_at > self._context.timeouts["silence"]

    def with_retries(self, call: Callable[[], _T]) -> _T:
        return with_retries(call, TIMEOUT, self.beat)
