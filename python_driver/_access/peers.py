"""Who has made a connection over loopback, which is open to all of a machine's users."""

import contextlib
import os
import socket
import struct
from collections.abc import Iterator


def is_another_users(connection: socket.socket) -> bool:
    """Only Linux tells. Root passes, since a virtual machine's or a container's relay runs as root.

    Raises OSError if the peer has gone, and with it the sign of whose it was.
    """
    peers_end, own_end = _as_listed(*connection.getpeername()), _as_listed(*connection.getsockname())
    for _, local, remote, _, _, _, _, uid, _, inode, *_ in _sockets():
        if local.endswith(peers_end) and remote.endswith(own_end):  # An IPv6 socket's addresses only end so.
            if inode == "0":
                raise ConnectionResetError
            return int(uid) not in (0, os.geteuid())
    connection.getpeername()  # It fails after a reset, which leaves no entry.
    return False


def _as_listed(address: str, port: int) -> str:
    return f"{struct.unpack('=I', socket.inet_aton(address))[0]:08X}:{port:04X}"


def _sockets() -> Iterator[list[str]]:
    for name in ("tcp", "tcp6"):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{name}", encoding="ascii") as table:
            yield from map(str.split, table)
