"""Which point of a sweep starts next, and on which hosts. A host is known by its place in the gang."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Tuple

Hosts = Tuple[int, ...]


class Spread:
    def __init__(self, hosts: int, nodes: int, parallel: int | None) -> None:
        self._nodes = nodes
        self._parallel = parallel or hosts // nodes
        self._most_on_a_host = -(-self._parallel * nodes // hosts)
        self._load = dict.fromkeys(range(hosts), 0)
        self._running = 0
        self._anywhere: deque[int] = deque()
        self._at_home: dict[Hosts, deque[int]] = defaultdict(deque)

    @property
    def has_waiting(self) -> bool:
        return bool(self._anywhere or self._at_home)

    @property
    def has_enough_hosts(self) -> bool:
        return len(self._load) >= self._nodes

    def add(self, point: int, home: Hosts = ()) -> None:
        """A point goes back to the hosts that have its JOB_DIR, if they are all there."""
        is_there = len(home) == self._nodes and all(host in self._load for host in home)
        (self._at_home[home] if is_there else self._anywhere).append(point)

    def take(self) -> tuple[int, Hosts] | None:
        if self._running >= self._parallel:
            return None
        free = sorted(
            (host for host, load in self._load.items() if load < self._most_on_a_host), key=self._load.__getitem__
        )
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
        self._load.pop(host, None)
        for home in [home for home in self._at_home if host in home]:
            self._anywhere.extend(self._at_home.pop(home))

    def _change_load(self, hosts: Hosts, step: int) -> None:
        self._running += step
        for host in self._load.keys() & hosts:
            self._load[host] += step
