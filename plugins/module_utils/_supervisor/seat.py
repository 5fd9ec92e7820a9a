"""A supervisor's place in its gang, as the back end that started it describes it."""

from __future__ import annotations

import socket
from typing import NamedTuple


class Seat(NamedTuple):
    node: int  # Node 0 leads.
    hosts: list[str]
    addresses: list[str]
    listener: socket.socket | None = None  # The leader's, in a gang of several.
    leader_port: int = 0
