"""Who holds each GPU, and who waits for it.

Each claim is the name of an abstract socket. The kernel gives a name to one socket at a time, whoever the users are,
shows all names to everybody, and takes one back when its last process has gone.
"""

from __future__ import annotations

import errno
import hashlib
import os
import re
import socket
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from ...._job.types import Gpu

# Other releases look for these names too, so they must never change.
_LOCK = "jobyard/gpu/{uuid}"
_LABEL = "jobyard/holds/{tag}/{uid}/{job}"
_TICKET = "jobyard/waits/{tag}/{uid}/{arrival}/{key}/{node}/{count}"


class Holder(NamedTuple):
    uid: int
    job: str


class Waiter(NamedTuple):
    arrival: int
    key: str
    node: int
    gpu_count: int


class Reservation(NamedTuple):
    gpus: list[Gpu]
    sockets: list[socket.socket]

    def close(self) -> None:
        """The GPUs are free once every process that has inherited the sockets has done so, or has ended."""
        for each in self.sockets:
            each.close()


class Claims:
    """As they are at this moment."""

    def __init__(self) -> None:
        table = Path("/proc/self/net/unix").read_text(errors="replace")
        self.locked = set(re.findall(r" @jobyard/gpu/(\S+)$", table, re.MULTILINE))
        labels = re.findall(r" @jobyard/holds/(\w+)/(\d+)/([\w.-]+)$", table, re.MULTILINE | re.ASCII)
        self._holders = {tag: Holder(int(uid), job) for tag, uid, job in labels}
        self._waiters: dict[str, dict[Waiter, int]] = defaultdict(dict)
        tickets = re.findall(r" @jobyard/waits/(\w+)/(\d+)/(\d+)/(\w+)/(\d+)/(\d+)$", table, re.MULTILINE | re.ASCII)
        for tag, uid, arrival, key, node, count in tickets:
            self._waiters[tag][Waiter(int(arrival), key, int(node), int(count))] = int(uid)

    def holder(self, gpu: Gpu) -> Holder | None:
        return self._holders.get(_tag(gpu))

    def waiters(self, gpu: Gpu) -> set[Waiter]:
        return set(self._waiters[_tag(gpu)])

    def ahead_of(self, waiter: Waiter, gpu: Gpu) -> set[Waiter]:
        """This user's jobs that came earlier. Between users there is no order."""
        own = (other for other, uid in self._waiters[_tag(gpu)].items() if uid == os.getuid())
        return {other for other in own if (other.arrival, other.key) < (waiter.arrival, waiter.key)}


def reserve(candidates: list[Gpu], count: int, job: str) -> Reservation | None:
    """Take the first `count` that nobody holds, or none."""
    reservation = Reservation([], [])
    for gpu in candidates:
        lock = _named(_LOCK.format(uuid=gpu["uuid"]))
        if lock:
            label = _named(_LABEL.format(tag=_tag(gpu), uid=os.getuid(), job=job))
            reservation.gpus.append(gpu)
            # The label goes first when they close, so that the next holder can make its own.
            reservation.sockets.extend(filter(None, [label, lock]))
        if len(reservation.gpus) == count:
            return reservation
    reservation.close()
    return None


class Tickets:
    """A job's place in the line for each GPU that it could use."""

    def __init__(self, waiter: Waiter) -> None:
        self._waiter = waiter
        self._sockets: dict[str, socket.socket] = {}

    def keep_for(self, gpus: list[Gpu]) -> None:
        tags = set(map(_tag, gpus))
        for tag in self._sockets.keys() - tags:
            self._sockets.pop(tag).close()
        arrival, key, node, count = self._waiter
        for tag in tags - self._sockets.keys():
            ticket = _named(_TICKET.format(tag=tag, uid=os.getuid(), arrival=arrival, key=key, node=node, count=count))
            if ticket:
                self._sockets[tag] = ticket


def _tag(gpu: Gpu) -> str:
    """A name may have 107 bytes, which is too few for a UUID beside a job's name."""
    return hashlib.sha256(gpu["uuid"].encode()).hexdigest()[:12]


def _named(name: str) -> socket.socket | None:
    """It never listens, so nobody can connect to it."""
    claim = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        claim.bind(f"\0{name}")
    except OSError as error:
        claim.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return None
    return claim
