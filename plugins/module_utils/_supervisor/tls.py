"""TLS for a gang's channel. A gang key is a private key and its certificate, and a follower trusts no other.

Only gangs import this, since loading OpenSSL would slow the start of every job.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import ssl
from collections.abc import Callable, Iterator

_CERTIFICATE = "-----BEGIN CERTIFICATE-----"


class Session:
    """One end of a connection. It touches no socket, so it never blocks."""

    def __init__(self, context: ssl.SSLContext, server_name: str | None = None) -> None:
        self._received, self._to_send = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._received, self._to_send, not server_name, server_name)
        self._early = b""
        self._is_established = False
        self.decrypt(b"")  # A follower speaks first.

    def encrypt(self, text: bytes) -> bytes:
        """Return all that is to be sent now, the handshake included. Text waits for the end of that."""
        self._early += text
        if self._is_established and self._early:
            self._tls.write(self._early)
            self._early = b""
        return self._to_send.read()

    def decrypt(self, data: bytes) -> bytes:
        """Raises OSError if the peer is not the one expected, or if the data has been changed."""
        self._received.write(data)
        parts = []
        with contextlib.suppress(ssl.SSLWantReadError):
            if not self._is_established:
                self._tls.do_handshake()
                self._is_established = True
            while part := self._tls.read(1 << 14):
                parts.append(part)
        return b"".join(parts)


class Server:
    """Each submit of a run brings a key of its own, so a follower says by the server name which one it has."""

    def __init__(self, keys: Callable[[], list[str]]) -> None:
        self._keys = keys
        self._contexts: dict[str | None, ssl.SSLContext] = {}
        self._first = _context(ssl.PROTOCOL_TLS_SERVER)
        self._first.sni_callback = self._choose

    def session(self) -> Session:
        return Session(self._first)

    def _choose(self, tls: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> int | None:
        if name not in self._contexts:
            self._contexts.update({_name_of(key): _serving(key) for key in self._keys() if _name_of(key) == name})
        if name not in self._contexts:
            return ssl.ALERT_DESCRIPTION_HANDSHAKE_FAILURE
        tls.context = self._contexts[name]
        return None


def client_session(key: str) -> Session:
    context = _context(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False  # The certificate is still checked, and only one will do.
    context.load_verify_locations(cadata=_certificate_of(key))
    return Session(context, _name_of(key))


def _context(protocol: int) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context


def _serving(key: str) -> ssl.SSLContext:
    context = _context(ssl.PROTOCOL_TLS_SERVER)
    with _as_path(_certificate_of(key)) as certificate, _as_path(key) as private:
        context.load_cert_chain(certificate, private)
    return context


@contextlib.contextmanager
def _as_path(text: str) -> Iterator[str]:
    """ssl takes a key only by a path, and that of a pipe keeps it off the disk."""
    read_end, write_end = os.pipe()
    with open(read_end, "rb"):
        with open(write_end, "w", encoding="ascii") as pipe:
            pipe.write(text)
        yield f"/proc/self/fd/{read_end}"


def _certificate_of(key: str) -> str:
    return key[key.index(_CERTIFICATE) :]


def _name_of(key: str) -> str:
    return "gang-" + hashlib.sha256(_certificate_of(key).encode()).hexdigest()[:32]
