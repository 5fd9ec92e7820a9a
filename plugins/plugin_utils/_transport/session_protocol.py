"""What the driver and its playbook say to each other. The driver imports this, so it needs only the standard library.

The driver listens on LIFELINE. The playbook listens on CALLS, then connects to LIFELINE, and ends when that closes.
Each call has a connection of its own to CALLS: a `call` goes one way, and events come back, the last of them `done`.
The driver abandons a call by closing its connection. It answers the event `stream` with one end of a socket pair.
"""

from __future__ import annotations

import json
import socket
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

LIFELINE, CALLS = "lifeline", "calls"  # Sockets in the session's private folder.
FOLDER_VARIABLE, LIMIT_VARIABLE = "__JOBYARD_SESSION", "__JOBYARD_LIMIT"
_HEADER = struct.Struct("!?Q")  # Whether it is log text, and the size.


class Message(NamedTuple):
    kind: str
    details: dict[str, Any]


def send(connection: socket.socket, kind: str, details: Mapping[str, object]) -> None:
    body = json.dumps([kind, details]).encode()
    connection.sendall(_HEADER.pack(False, len(body)) + body)


def send_log(connection: socket.socket, text: str) -> None:
    """A log can be large, so it is spared JSON's escaping."""
    body = text.encode(errors="replace")
    connection.sendall(_HEADER.pack(True, len(body)))
    connection.sendall(body)


def receive(connection: socket.socket) -> Message:
    """Raises ConnectionError if the other end has gone."""
    is_log, size = _HEADER.unpack(_read(connection, _HEADER.size))
    body = _read(connection, size)
    return Message("log", {"text": body.decode()}) if is_log else Message(*json.loads(body))


def send_stream(connection: socket.socket) -> socket.socket:
    """Returns the driver's end."""
    ours, theirs = socket.socketpair()
    with theirs:
        socket.send_fds(connection, [b"\0"], [theirs.fileno()])
    return ours


def receive_stream(connection: socket.socket) -> socket.socket:
    descriptors = socket.recv_fds(connection, 1, 1)[1]
    if not descriptors:
        raise ConnectionResetError
    return socket.socket(fileno=descriptors[0])


def _read(connection: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        count = connection.recv_into(rest)
        if not count:
            raise ConnectionResetError
        rest = rest[count:]
    return data
