"""Which point of a sweep starts next, and on which hosts. A host is known by its place in the gang."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Tuple

Hosts = Tuple[int, ...]


def even_share(hosts: int, nodes: int, parallel: int) -> int:
    """The most points that one host needs to run at a time."""
    return -(-parallel * nodes // hosts)


class Spread:
    def __init__(self, hosts: int, nodes: int, parallel: int | None) -> None:
        self._nodes = nodes
        self._parallel = parallel
        self.load = dict.fromkeys(range(hosts), 0)
        self.running = 0
        self._anywhere: deque[int] = deque()
        self._at_home: dict[Hosts, deque[int]] = defaultdict(deque)

    @property
    def has_waiting(self) -> bool:
        return bool(self._anywhere or self._at_home)

    @property
    def has_enough_hosts(self) -> bool:
        return len(self.load) >= self._nodes

    def wanted_hosts(self) -> set[int]:
        """Those on which a point would start now, if they had room."""
        if self._parallel and self.running >= self._parallel:
            return set()
        return set(self.load) if self._anywhere else {host for home in self._at_home for host in home}

    def add(self, point: int, home: Hosts = (), is_next: bool = False) -> None:
        """A point goes back to the hosts that have its JOB_DIR, if they are all there."""
        is_there = len(home) == self._nodes and all(host in self.load for host in home)
        queue = self._at_home[home] if is_there else self._anywhere
        queue.insert(0 if is_next else len(queue), point)

    def take(self, room: Mapping[int, int]) -> tuple[int, Hosts] | None:
        """`room` says how many more points each host could run."""
        with_room = [host for host in self.wanted_hosts() if room.get(host, 0) > 0]
        free = sorted(with_room, key=lambda host: (-room[host], host))
        hosts = next((home for home in self._at_home if set(home).issubset(free)), None)
        if hosts:
            point = self._at_home[hosts].popleft()
            if not self._at_home[hosts]:
                del self._at_home[hosts]
        elif self._anywhere and len(free) >= self._nodes:
            point, hosts = self._anywhere.popleft(), tuple(sorted(free[: self._nodes]))
        else:
            return None
        self._change_load(hosts, 1)
        return point, hosts

    def free(self, hosts: Hosts) -> None:
        self._change_load(hosts, -1)

    def drop(self, host: int) -> None:
        self.load.pop(host, None)
        for home in [home for home in self._at_home if host in home]:
            self._anywhere.extend(self._at_home.pop(home))

    def _change_load(self, hosts: Hosts, step: int) -> None:
        self.running += step
        for host in self.load.keys() & hosts:
            self.load[host] += step
