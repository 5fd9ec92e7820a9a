"""The client's side of SASL DIGEST-MD5 (RFC 2831), by which Hadoop checks a token."""

from __future__ import annotations

import hashlib
import hmac
import re
from typing import Iterator

_MAC_SIZE = 10
_DIRECTIVE = re.compile(rb'\b(\w+)=(?:"([^"]*)"|([^,]*))')


def rc4(key: bytes) -> Iterator[int]:
    """The key stream."""
    box, j = list(range(256)), 0
    for i in range(256):
        j = (j + box[i] + key[i % len(key)]) % 256
        box[i], box[j] = box[j], box[i]
    i = j = 0
    while True:
        i = (i + 1) % 256
        j = (j + box[i]) % 256
        box[i], box[j] = box[j], box[i]
        yield box[(box[i] + box[j]) % 256]


def _md5(*parts: bytes) -> bytes:
    return hashlib.md5(b":".join(parts)).digest()


class Direction:
    """Signs, and perhaps encrypts, the packets that flow one way."""

    def __init__(self, secret: bytes, name: bytes, is_encrypted: bool) -> None:
        self._signing_key = _md5(secret + b"Digest session key to %s signing key magic constant" % name)
        sealing_key = _md5(secret + b"Digest H(A1) to %s sealing key magic constant" % name)
        self._stream = rc4(sealing_key) if is_encrypted else None
        self._sequence = 0

    def wrap(self, data: bytes) -> bytes:
        mac, trailer = self._sign(data)
        return self._crypt(data + mac) + trailer

    def unwrap(self, packet: bytes) -> bytes:
        signed = self._crypt(packet[:-6])
        data = signed[:-_MAC_SIZE]
        if not hmac.compare_digest(b"".join(self._sign(data)), signed[-_MAC_SIZE:] + packet[-6:]):
            raise OSError("A packet's signature is wrong.")
        return data

    def _sign(self, data: bytes) -> tuple[bytes, bytes]:
        sequence = self._sequence.to_bytes(4, "big")
        self._sequence = (self._sequence + 1) % (1 << 32)
        return hmac.digest(self._signing_key, sequence + data, "md5")[:_MAC_SIZE], b"\0\1" + sequence

    def _crypt(self, data: bytes) -> bytes:
        return bytes(byte ^ key for byte, key in zip(data, self._stream)) if self._stream else data


class Digest:
    """The answer to one challenge, with the strongest protection that both sides have."""

    def __init__(self, challenge: bytes, user: bytes, password: bytes, uri: bytes, client_nonce: bytes) -> None:
        offer = {name: quoted or bare for name, quoted, bare in _DIRECTIVE.findall(challenge)}
        offered = re.findall(rb"[\w-]+", offer.get(b"qop", b"auth"))
        has_rc4 = b"rc4" in re.findall(rb"[\w-]+", offer.get(b"cipher", b""))
        usable = [qop for qop in [b"auth-conf"] * has_rc4 + [b"auth-int", b"auth"] if qop in offered]
        if not usable:
            raise OSError("The server offers no protection but encryption with a cipher other than rc4.")
        self._qop, self._uri = usable[0], uri
        realm, nonce = offer.get(b"realm", b""), offer.get(b"nonce", b"")
        self._secret = _md5(_md5(user, realm, password), nonce, client_nonce)
        self._nonces = (nonce, b"00000001", client_nonce)
        self.response = b",".join(
            [
                b'charset=utf-8,username="%s",realm="%s"' % (user, realm),
                b'nonce="%s",nc=%s,cnonce="%s"' % self._nonces,
                b'digest-uri="%s",response=%s,qop=%s' % (uri, self._proof(b"AUTHENTICATE"), self._qop),
                *[b'cipher="rc4"'] * (self._qop == b"auth-conf"),
            ]
        )

    def conclude(self, answer: bytes) -> tuple[Direction, Direction] | None:
        """The protection of what is sent and of what is received, if there is to be any."""
        if not hmac.compare_digest(answer, b"rspauth=" + self._proof(b"")):
            raise OSError("The server did not prove that it knows the token.")
        if self._qop == b"auth":
            return None
        is_encrypted = self._qop == b"auth-conf"
        return (
            Direction(self._secret, b"client-to-server", is_encrypted),
            Direction(self._secret, b"server-to-client", is_encrypted),
        )

    def _proof(self, verb: bytes) -> bytes:
        request = _md5(verb, self._uri, *[b"0" * 32] * (self._qop != b"auth"))
        return _md5(self._secret.hex().encode(), *self._nonces, self._qop, request.hex().encode()).hex().encode()
