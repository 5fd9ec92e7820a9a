"""An application master's contact with the ResourceManager and with HDFS. Either may be away for a while."""

from __future__ import annotations

import time
from typing import Callable, TypeVar

from .._backends.yarn.wire.protocol import Container, Exit, Scheduler
from .._backends.yarn.wire.rpc import RpcError
from .yarn_place import PATIENCE, Place, patiently

_T = TypeVar("_T")
MASTER_TOKEN = "YARN_AM_RM_TOKEN"


class Contact:
    def __init__(self, place: Place) -> None:
        self._place = place
        token = next(token for token in place.tokens.values() if token.kind == MASTER_TOKEN)
        addresses = [tuple(each) for each in place.described["schedulers"]]
        self.scheduler = Scheduler(addresses, token, place.host, place.longest_call)
        self.granted: list[Container] = []
        self.exits: dict[str, Exit] = {}
        self.trouble: Exception | None = None  # Why the last heartbeat failed.

    def beat(self) -> bool:
        """Say whether the ResourceManager answered. Raises Superseded if it has given this master up."""
        try:
            granted, exits = self.scheduler.heartbeat()
        except (OSError, RpcError) as error:
            self.trouble = error
            return False
        self.trouble = None
        self.granted += granted
        self.exits.update({each.container_id: each for each in exits})
        return True

    def look(self) -> set[str]:
        """List the run's parts in HDFS, and take over its cancel marker."""
        run, staging = self._place.run, self._place.staging
        parts = staging.parts()
        if "cancel" in parts and not run.is_cancelled():
            run.publish("cancel", staging.read("cancel"))
        return parts

    def patiently(self, call: Callable[[], _T]) -> _T:
        return patiently(call, PATIENCE, self.beat)

    def idle(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.beat()
            time.sleep(0.5)
