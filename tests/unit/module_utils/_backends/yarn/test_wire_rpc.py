import base64
import hashlib
import os
import socket

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.protobuf import delimited, encode
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.rpc import Connection, RpcError
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.sasl import Direction
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.tokens import Token

SASL = 2**32 - 33
CLIENT_NONCE = base64.b64encode(bytes(30))
SECRET = hashlib.md5(hashlib.md5(b"aWQ=:default:cHc=").digest() + b":n:" + CLIENT_NONCE).digest()


class Recording:
    """A socket that plays back what a server said, a few bytes at a time."""

    def __init__(self, data):
        self.data, self.is_closed = data, False

    def recv(self, size):
        chunk = self.data[: min(size, 7)]
        self.data = self.data[len(chunk) :]
        return chunk

    def close(self):
        self.is_closed = True

    def sendall(self, data):
        pass

    def setsockopt(self, *option):
        pass


@pytest.fixture
def connect(monkeypatch):
    def connect(recording):
        monkeypatch.setattr(socket, "create_connection", lambda address, timeout: recording)
        monkeypatch.setattr(os, "urandom", bytes)
        return Connection(("rm", 1), "Protocol", Token(b"id", b"pw", "", ""))

    return connect


def frame(*messages):
    body = b"".join(map(delimited, messages))
    return len(body).to_bytes(4, "big") + body


def reply(call_id, *fields):
    return frame(encode((1, call_id), (2, 0)), encode(*fields))


def handshake(qop):
    challenge = f'realm="default",nonce="n",qop="{qop}",cipher="rc4"'
    request = hashlib.md5(b":/default" + (b"" if qop == "auth" else b":" + b"0" * 32)).hexdigest()
    proof = hashlib.md5(f"{SECRET.hex()}:n:00000001:{CLIENT_NONCE.decode()}:{qop}:{request}".encode()).hexdigest()
    offer = encode((1, "TOKEN"), (2, "DIGEST-MD5"), (3, ""), (4, "default"), (5, challenge))
    return reply(SASL, (2, 1), (4, encode((1, "KERBEROS"))), (4, offer)) + reply(SASL, (2, 0), (3, f"rspauth={proof}"))


def packets(qop, data, size):
    server = Direction(SECRET, b"server-to-client", qop == "auth-conf")
    return [reply(SASL, (2, 5), (3, server.wrap(data[at : at + size]))) for at in range(0, len(data), size)]


@pytest.mark.parametrize("size", [3, 1000])
@pytest.mark.parametrize("qop", ["auth", "auth-int", "auth-conf"])
def test_replies_are_read_however_they_are_cut(connect, qop, size):
    data = reply(1, (1, "first")) + reply(2, (1, "second"))
    connection = connect(Recording(handshake(qop) + (data if qop == "auth" else b"".join(packets(qop, data, size)))))
    assert [connection.call("method", b"").text(1) for _ in range(2)] == ["first", "second"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (packets("auth-int", reply(1, (1, "first")), 1000)[0].replace(b"first", b"worst"), "signature"),
        (packets("auth-int", reply(1, (1, "first")), 3)[0] * 2, "signature"),
        (reply(1, (1, "not signed")), "another call"),
        (b"HTTP/1.1 400 Bad Request", "does not speak"),
        (b"\0\0\0\x09short", "closed"),
    ],
    ids=["changed", "repeated", "unsigned", "http", "cut off"],
)
def test_a_bad_reply_is_an_os_error(connect, data, words):
    with pytest.raises(OSError, match=words):
        connect(Recording(handshake("auth-int") + data)).call("method", b"")


def test_a_refused_token_closes_the_socket(connect):
    java_class = "org.apache.hadoop.security.token.SecretManager$InvalidToken"
    recording = Recording(frame(encode((1, 2**32 - 1), (2, 2), (4, java_class), (5, "not found\n\tat a.B.c()"))))
    with pytest.raises(RpcError, match=r"^InvalidToken: not found$") as caught:
        connect(recording)
    assert caught.value.java_class == "InvalidToken"
    assert recording.is_closed
