"""The application master: it takes a run over, sees it through, and tells HDFS and YARN how it ended."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import time
from functools import partial
from typing import Callable, TypeVar

from ...._job import states
from ...._job.errors import JobError
from ...._job.typed import known
from ...._job.types import Claim, Outcome
from .. import ledger, pieces, staging
from ..web import Denied
from ..wire.protocol import Superseded
from ..wire.rpc import RpcError
from .allocator import Allocation
from .contact import Contact
from .context import TIMEOUT, ContainerContext, with_retries

_T = TypeVar("_T")
_FINAL_STATUS = {"succeeded": "SUCCEEDED", "failed": "FAILED", "cancelled": "KILLED"}


def supervise() -> None:
    """When this process ends, however it does, the containers lose their leader and stop."""
    try:
        _Master(ContainerContext()).supervise()
    except (JobError, Superseded, OSError) as error:
        sys.exit(str(error))  # YARN quotes the last line of stderr in its diagnostics.


class _Master:
    def __init__(self, context: ContainerContext) -> None:
        self._context = context
        self._staging = context.staging
        self._contact = Contact(context)
        self._patiently = self._contact.with_retries

    def supervise(self) -> None:
        self._contact.beat()
        outcome = self._see_through()
        print(": ".join(filter(None, [outcome["state"], outcome["message"]])))
        with contextlib.suppress(Denied):  # The target clears it too.
            self._patiently(self._staging.clear_code)
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError, RpcError):
                if self._contact.scheduler.finish(_FINAL_STATUS[outcome["state"]], outcome["message"]):
                    return
            time.sleep(0.2)

    def _see_through(self) -> Outcome:
        if "outcome" in self._at_the_start(self._staging.parts):
            return self._patiently(partial(self._staging.read, "outcome", Outcome))
        number = self._claim()
        # Whoever gives a run up deletes its secrets, and perhaps its claims with them.
        if not number or staging.SECRETS not in self._patiently(
            partial(self._staging.hdfs.listing, self._staging.code())
        ):
            return states.cancelled("the run was given up")
        self._patiently(self._context.read_secrets)
        self._contact.take_office(number)
        if number > 1:
            self._succeed_earlier_masters(number)
        self._patiently(self._contact.look)
        Allocation(self._context, self._contact).see_through()
        outcome = known(self._context.run.read("outcome"))
        try:
            self._patiently(self._contact.ledger.catch_up)
            return self._patiently(partial(self._staging.publish, "outcome", outcome))
        except Denied as denial:  # Then only YARN can tell the target that all has stopped.
            return states.failed("lost", str(denial))

    def _at_the_start(self, call: Callable[[], _T]) -> _T:
        """HDFS has just given this node the master's files. If it does not answer now, a wait is unlikely to help."""
        return with_retries(call, self._context.timeouts["silence"], self._contact.beat)

    def _claim(self) -> int | None:
        """Take the next master's number, unless it has been claimed for nobody."""
        container = os.environ["CONTAINER_ID"]
        own: Claim = {
            "receipt": {"native_id": "_".join(["application", *container.split("_")[-4:-2]])},
            "master": container,
        }
        for number in itertools.count(1):
            claim = self._at_the_start(partial(self._staging.publish, staging.claim_of(number), own))
            if not claim or claim == own:
                break
        return number if claim else None

    def _succeed_earlier_masters(self, number: int) -> None:
        """The last may still be running, on a node that YARN has given up. It stops once it sees our claim."""
        deadline = time.monotonic() + self._context.timeouts["silence"] + staging.fence_seconds(self._context.timeouts)
        while time.monotonic() < deadline:
            self._contact.keep_up()
            time.sleep(0.5)
        for path in map(self._staging.ledger, range(1, number)):
            ledger.replay(self._context.run, self._patiently(partial(pieces.read, self._staging.hdfs, path)))
