"""Who has made a connection over loopback, which is open to all of a machine's users."""

import contextlib
import os
import socket
import struct
from collections.abc import Iterator

_READINGS = 5  # A table that changes while it is read may leave out a line.


def is_another_users(connection: socket.socket) -> bool:
    """Only Linux tells. Root passes, since a virtual machine's or a container's relay runs as root.

    Raises OSError if the peer has gone, and with it the sign of whose it was.
    """
    for _ in range(_READINGS):
        owner = _owner_of_peer(connection)
        if owner is not None:
            return owner not in (0, os.geteuid())
    # Under WSL, the browser's socket is not this kernel's.
    return os.path.exists("/proc/net/tcp") and "microsoft" not in os.uname().release.lower()


def _owner_of_peer(connection: socket.socket) -> int | None:
    peers_end, own_end = _as_listed(*connection.getpeername()), _as_listed(*connection.getsockname())
    for _, local, remote, _, _, _, _, uid, _, inode, *_ in _sockets():
        if local.endswith(peers_end) and remote.endswith(own_end):  # An IPv6 socket's addresses only end so.
            if inode == "0":
                raise ConnectionResetError
            return int(uid)
    return None


def _as_listed(address: str, port: int) -> str:
    return f"{struct.unpack('=I', socket.inet_aton(address))[0]:08X}:{port:04X}"


def _sockets() -> Iterator[list[str]]:
    for name in ("tcp", "tcp6"):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{name}", encoding="ascii") as table:
            yield from map(str.split, table)
