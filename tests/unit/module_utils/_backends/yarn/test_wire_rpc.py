import os
import socket

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.protobuf import encode
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.rpc import Connection, RpcError
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.tokens import Token
from support.hadoop_rpc import Recording, frame, handshake, packets, reply


@pytest.fixture
def connect(monkeypatch):
    def connect(recording):
        monkeypatch.setattr(socket, "create_connection", lambda address, timeout: recording)
        monkeypatch.setattr(os, "urandom", bytes)
        return Connection(("rm", 1), "Protocol", Token(b"id", b"pw", "", ""))

    return connect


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
