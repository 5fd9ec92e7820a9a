"""A connection to a Hadoop RPC server, authenticated by a token. Field numbers are those of RpcHeader.proto."""

from __future__ import annotations

import base64
import os
import re
import socket
from typing import Callable

from .protobuf import Malformed, Message, Reader, delimited, encode
from .sasl import Digest, Direction
from .tokens import Token

_PREAMBLE = b"hrpc\x09\x00\xdf"  # Version 9, the default service class, SASL.
_CONTEXT_CALL, _SASL_CALL = -3, -33
_NEGOTIATE, _INITIATE, _WRAP = 1, 2, 5
_LARGEST_FRAME = 128 << 20  # Hadoop's own limit.
_LARGEST_PACKET = 60_000  # With its signature, within SASL's default buffer.


class RpcError(Exception):
    """An exception that was thrown in the server."""

    def __init__(self, java_class: str, message: str = "") -> None:
        self.java_class = re.split(r"[.$]", java_class)[-1]
        # Some messages come with their stack trace.
        super().__init__(f"{self.java_class}: " + message.partition("\n\tat ")[0].strip())


class Connection:
    """After an OSError it is of no more use, and must be closed."""

    def __init__(self, address: tuple[str, int], protocol: str, token: Token, timeout: float = 10) -> None:
        self._protocol = protocol
        self._client_id = os.urandom(16)
        self._call_id = 0
        self._protection: tuple[Direction, Direction] | None = None
        self._unwrapped = b""
        self._socket = socket.create_connection(address, timeout)
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._authenticate(token)
            self._send(self._frame(_CONTEXT_CALL, encode((3, protocol))))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._socket.close()

    def call(self, method: str, request: bytes) -> Message:
        self._call_id = (self._call_id + 1) % (1 << 31)
        self._send(self._frame(self._call_id, encode((1, method), (2, self._protocol), (3, 1)), request))
        return _reply(self._receive, self._call_id)

    def _authenticate(self, token: Token) -> None:
        self._socket.sendall(_PREAMBLE + self._frame(_SASL_CALL, encode((2, _NEGOTIATE))))
        offers = _reply(self._receive_raw, _SASL_CALL).children(4)
        offer = next((each for each in offers if (each.text(1), each.text(2)) == ("TOKEN", "DIGEST-MD5")), None)
        if offer is None:
            raise OSError("The server does not take tokens by DIGEST-MD5.")
        user, password = base64.b64encode(token.identifier), base64.b64encode(token.password)
        uri = offer.blob(3) + b"/" + offer.blob(4)
        digest = Digest(offer.blob(5), user, password, uri, base64.b64encode(os.urandom(30)))
        choice = encode(*((field, offer.blob(field)) for field in (1, 2, 3, 4)))
        self._send(self._frame(_SASL_CALL, encode((2, _INITIATE), (3, digest.response), (4, choice))))
        self._protection = digest.conclude(_reply(self._receive_raw, _SASL_CALL).blob(3))

    def _frame(self, call_id: int, *messages: bytes) -> bytes:
        zigzag = call_id << 1 ^ call_id >> 31
        header = encode((1, 2), (2, 0), (3, zigzag), (4, self._client_id))  # Protocol Buffers, in one packet.
        body = b"".join(map(delimited, (header, *messages)))
        return len(body).to_bytes(4, "big") + body

    def _send(self, frame: bytes) -> None:
        if not self._protection:
            self._socket.sendall(frame)
            return
        for start in range(0, len(frame), _LARGEST_PACKET):
            packet = self._protection[0].wrap(frame[start : start + _LARGEST_PACKET])
            self._socket.sendall(self._frame(_SASL_CALL, encode((2, _WRAP), (3, packet))))

    def _receive(self, size: int) -> bytes:
        if not self._protection:
            return self._receive_raw(size)
        while len(self._unwrapped) < size:
            self._unwrapped += self._protection[1].unwrap(_reply(self._receive_raw, _SASL_CALL).blob(3))
        data, self._unwrapped = self._unwrapped[:size], self._unwrapped[size:]
        return data

    def _receive_raw(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            chunk = self._socket.recv(min(size - len(data), 1 << 16))
            if not chunk:
                raise ConnectionError("The server closed the connection.")
            data += chunk
        return bytes(data)


def _reply(receive: Callable[[int], bytes], call_id: int) -> Message:
    size = int.from_bytes(receive(4), "big")
    if size > _LARGEST_FRAME:
        raise Malformed("The server does not speak Hadoop RPC.")
    reader = Reader(receive(size))
    header = Message(reader.delimited())
    if header.number(2):  # An error that ends the connection may belong to no call.
        raise RpcError(header.text(4), header.text(5))
    if (header.number(1) - call_id) % (1 << 32):
        raise Malformed("The server answered another call.")
    return Message(reader.delimited())
