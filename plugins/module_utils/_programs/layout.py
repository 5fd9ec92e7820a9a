"""Where an attempt's ranks are, and where they can be reached."""

from __future__ import annotations

from typing import NamedTuple


class Layout(NamedTuple):
    addresses: list[str]  # By node.
    ranks: list[range]  # By node.
    master_port: int
    rank_ports: list[int]  # By rank. Only frameworks need them.

    @property
    def world_size(self) -> int:
        return self.ranks[-1].stop

    def endpoints(self) -> list[str]:
        hosts = [f"[{address}]" if ":" in address else address for address in self.addresses]
        return [f"{host}:{self.rank_ports[rank]}" for host, ranks in zip(hosts, self.ranks) for rank in ranks]
