"""Where a gang's leader listens, and how its members get there. It is always one address, and never all."""

from __future__ import annotations

import contextlib
import fcntl
import ipaddress
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

_SIOCGIFADDR = 0x8915
_MOST_MEMBERS_ASKED = 4  # Each may cost a wait for DNS.


def listen(address: str, members: Sequence[str] = ()) -> socket.socket:
    """Listen for members, given by their addresses, who know this machine by `address`."""
    for candidate in _candidates(address, [member for member in members if member != address]):
        with contextlib.suppress(OSError):  # It is not this machine's, as behind NAT.
            return socket.create_server((candidate, 0), family=_family(candidate), backlog=4096)
    return socket.create_server(("127.0.0.1", 0), backlog=4096)


def connect(address: str, listens_on: str | None, port: int, timeout: float) -> socket.socket:
    """The leader's name may mean another of its addresses here than the one that it has chosen, or none."""
    try:
        return socket.create_connection((address, port), timeout)
    except (OSError, UnicodeError) as error:
        if not listens_on or listens_on == address:
            raise
        try:
            return socket.create_connection((listens_on, port), timeout)
        except ConnectionRefusedError:
            raise
        except OSError:
            raise error from None


def own_addresses() -> Iterator[str]:
    """Where a server on this machine may listen: its loopback, and then what its name stands for."""
    yield from ("127.0.0.1", "::1")
    for address in dict.fromkeys(_resolved(socket.gethostname())):
        try:
            with socket.socket(_family(address), socket.SOCK_DGRAM) as probe:
                probe.bind((address, 0))
        except OSError:  # It is not this machine's.
            continue
        yield address


def identity() -> str:
    """Processes that get the same have one loopback. It is empty where the kernel is not Linux."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/net")
    except OSError:
        return ""


def _candidates(address: str, members: list[str]) -> Iterator[str]:
    named = ["127.0.0.1"] if address == "localhost" else _resolved(address)
    # Debian gives a machine's own name to 127.0.1.1, which says nothing of where others find it.
    yield from (each for each in named if address in (each, "localhost") or not _is_loopback(each))
    sources = [source for member in members[:_MOST_MEMBERS_ASKED] for source in _sources_towards(member)]
    yield from (source for source in sources if not _is_loopback(source))
    if not sources:
        yield from _routed_addresses()
    yield from named
    yield from sources


def _resolved(name: str) -> list[str]:
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []


def _sources_towards(member: str) -> Iterator[str]:
    """This machine's addresses on the routes to a member. Connecting a UDP socket sends nothing."""
    for address in _resolved(member):
        with contextlib.suppress(OSError), socket.socket(_family(address), socket.SOCK_DGRAM) as probe:
            probe.connect((address, 9))
            yield probe.getsockname()[0]


def _routed_addresses() -> Iterator[str]:
    """Those of the interfaces that have a route, the default route's first."""
    with contextlib.suppress(OSError), open("/proc/net/route", "rb") as table, socket.socket() as probe:
        routes = [line.split() for line in table][1:]
        for interface, *_ in sorted(routes, key=lambda route: route[1] != b"00000000"):
            with contextlib.suppress(OSError):
                yield socket.inet_ntoa(fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("40s", interface))[20:24])


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.partition("%")[0]).is_loopback
