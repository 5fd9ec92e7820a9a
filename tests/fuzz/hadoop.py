"""Hadoop's wire format: Protocol Buffers, tokens, SASL, RPC frames, and what a master makes of the replies."""

import contextlib
import math
from types import SimpleNamespace
from unittest.mock import patch

from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire import protocol, rpc, sasl, tokens
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.protobuf import (
    Malformed,
    Message,
    delimited,
    encode,
)
from google.protobuf import descriptor_pb2
from google.protobuf.message import DecodeError
from support.hadoop_rpc import SASL, SECRET, Recording, frame, handshake, packets, reply

from . import Target, as_text

TARGET = Target()
TOKEN = tokens.Token(b"id", b"pw", "YARN_AM_RM_TOKEN", "")
# Its version, owner, renewer, real user, two dates, and two counters.
IDENTIFIER = b"\0\x03ada\x04yarn\0\x8a\x01\x8b\xcf\xe5\x68\x00\x8a\x01\x8b\xf3\xf1\xec\x00\x07\x02"
DELEGATION = tokens.Token(IDENTIFIER, bytes(20), "HDFS_DELEGATION_TOKEN", "ha-hdfs:lake")
ENCODED_TOKEN = encode(*enumerate(TOKEN, 1))


@TARGET.parser(encode((3, "name"), (5, -7), (7, b"\xff"), (9, 1 << 40)) + b"\x31eight by\x55four", refusal=Malformed)
def message(data):
    ours = Message(data)
    with contextlib.suppress(DecodeError):
        theirs = descriptor_pb2.UninterpretedOption.FromString(data)
        assert (ours.number(5), ours.blob(7)) == (theirs.negative_int_value, theirs.string_value)


@TARGET.parser(
    tokens.credentials({"": TOKEN, "lake": DELEGATION._replace(password=bytes(200))}),
    b"HDTS\1" + delimited(encode((1, encode((1, "alias"), (2, ENCODED_TOKEN))))),
    refusal=Malformed,
)
def credentials(data):
    found = tokens.read_credentials(data)
    assert tokens.read_credentials(tokens.credentials(found)) == found
    assert all(tokens.from_url_text(tokens.url_text(token)) == token for token in found.values())


@TARGET.parser(tokens.url_text(DELEGATION), refusal=Malformed)
def delegation_token(data):
    assert all(0 <= moment < math.inf for moment in tokens.lifetime(tokens.from_url_text(as_text(data))))


@TARGET.parser(
    'realm="default",nonce="Zm9v+/==",qop="auth-conf,auth-int,auth",charset=utf-8,cipher="3des,rc4",algorithm=md5-sess',
    refusal=OSError,
)
def challenge(data):
    response = sasl.Digest(data, b"user", b"word", b"/default", b"nonce").response
    assert not response.endswith(b'cipher="rc4"') or (b"auth-conf" in data and b"rc4" in data)


def call(said):
    recording = Recording(said)
    with (
        patch.object(rpc.socket, "create_connection", lambda *_: recording),
        patch.object(rpc.os, "urandom", bytes),
    ):
        try:
            connection = rpc.Connection(("rm", 1), "Protocol", TOKEN)
        except (OSError, rpc.RpcError):
            assert recording.is_closed
            raise
    return connection.call("method", b"")


@TARGET.parser(
    handshake("auth") + reply(1, (1, "first")),
    handshake("auth-conf") + b"".join(packets("auth-conf", reply(1, (1, "first")), 9)),
    refusal=(OSError, rpc.RpcError),
)
def connection(data):
    call(data)
    assert b"rspauth=" in data, "a server has been believed without its proof"


@TARGET.parser(*packets("auth-int", reply(1, (1, "first")), 1000), refusal=(OSError, rpc.RpcError))
def signed_packet(data):
    assert call(handshake("auth-int") + data).text(1) == "first"


@TARGET.parser(
    reply(1, (1, "first")) + frame(encode((1, 2), (2, 1), (4, "a.B$InvalidToken"), (5, "expired\n\tat a.B.c()"))),
    refusal=(OSError, rpc.RpcError),
)
def frame_inside_packets(data):
    """The fuzzer cannot sign, so this signs for it."""
    packet = sasl.Direction(SECRET, b"server-to-client", is_encrypted=False).wrap(data)
    call(handshake("auth-int") + reply(SASL, (2, 5), (3, packet)))


def container_id(number):
    return encode((2, encode((1, encode((1, 7), (2, 1700))), (2, 1))), (3, number))


def grant(number):
    node = encode((1, "node"), (2, 8041))
    container = encode((1, container_id(number)), (2, node), (5, encode((1, 1))), (6, b"ticket"))
    return encode((3, container), (9, encode((1, node), (2, ENCODED_TOKEN))))


NEXT = b"|next|"
ENDING = encode((4, encode((1, container_id(2)), (3, "over its memory"), (4, -104))))
PREEMPTION = encode((8, encode((1, encode((1, encode((1, container_id(3)))))))), (12, ENCODED_TOKEN))


@TARGET.parser(NEXT.join([grant(2) + grant(3) + grant(4), ENDING + PREEMPTION, ENDING]), refusal=OSError)
def heartbeats(data):
    scheduler = protocol.Scheduler([("rm", 1)], TOKEN, "master")
    scheduler.want(protocol.Demand(512, 1, 0, None), 2)
    line = SimpleNamespace(call=lambda method, _: Message(answer if method == "allocate" else b""), close=lambda: None)
    granted, ended = [], []
    with patch.object(protocol, "Connection", lambda *_: line):
        for answer in data.split(NEXT):  # noqa: B007
            containers, exits = scheduler.heartbeat()
            granted += [container.id for container in containers]
            ended += [each.container_id for each in exits]
            assert len(granted) <= 2
            assert all(ended.count(each) <= granted.count(each) for each in ended)
