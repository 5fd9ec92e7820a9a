"""Hadoop's tokens, and the credentials file that carries them into a container."""

from __future__ import annotations

import base64
from typing import NamedTuple

from .protobuf import Malformed, Message, Reader

_WRITABLE, _PROTOBUF = b"HDTS\0", b"HDTS\1"


class Token(NamedTuple):
    identifier: bytes
    password: bytes
    kind: str
    service: str


def token_of(message: Message) -> Token:
    return Token(message.blob(1), message.blob(2), message.text(3), message.text(4))


def read_credentials(data: bytes) -> dict[str, Token]:
    """The tokens by alias. The secret keys that follow them are left unread."""
    reader = Reader(data)
    magic = reader.take(len(_WRITABLE))
    if magic == _PROTOBUF:
        return {entry.text(1): token_of(entry.child(2)) for entry in Message(reader.delimited()).children(1)}
    if magic != _WRITABLE:
        raise Malformed("This is not a Hadoop credentials file.")
    tokens = {}
    for _ in range(_read_vint(reader)):
        alias = reader.take(_read_vint(reader)).decode(errors="replace")
        tokens[alias] = _read_token(reader)
    return tokens


def credentials(tokens: dict[str, Token]) -> bytes:
    parts = [_WRITABLE, _vint(len(tokens))]
    for alias, token in tokens.items():
        parts += [_vint(len(alias.encode())), alias.encode(), _written(token)]
    return b"".join([*parts, _vint(0)])  # No secret keys.


def url_text(token: Token) -> str:
    """As WebHDFS takes a token."""
    return base64.urlsafe_b64encode(_written(token)).decode().rstrip("=")


def from_url_text(text: str) -> Token:
    try:
        return _read_token(Reader(base64.urlsafe_b64decode(text + "==")))
    except ValueError:
        raise Malformed("The token is not Base64.") from None


def lifetime(delegation: Token) -> tuple[float, float]:
    """When a delegation token was issued, and when no renewal can keep it alive any longer."""
    reader = Reader(delegation.identifier)
    reader.take(1)  # The version.
    for _ in ("owner", "renewer", "real user"):
        reader.take(_read_vint(reader))
    return _read_vint(reader) / 1000, _read_vint(reader) / 1000


def _read_token(reader: Reader) -> Token:
    identifier, password, kind, service = (reader.take(_read_vint(reader)) for _ in range(4))
    return Token(identifier, password, kind.decode(errors="replace"), service.decode(errors="replace"))


def _written(token: Token) -> bytes:
    fields = (token.identifier, token.password, token.kind.encode(), token.service.encode())
    return b"".join(_vint(len(field)) + field for field in fields)


def _vint(count: int) -> bytes:
    """Hadoop's own variable-length integer: from 128 on, the first byte tells how many follow."""
    if count < 0x80:
        return bytes([count])
    size = (count.bit_length() + 7) // 8
    return bytes([0x90 - size]) + count.to_bytes(size, "big")


def _read_vint(reader: Reader) -> int:
    first = reader.take(1)[0]
    if first < 0x80:
        return first
    if not 0x88 <= first < 0x90:
        raise Malformed("The credentials hold a negative length.")
    return int.from_bytes(reader.take(0x90 - first), "big")
