from itertools import islice

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.protobuf import (
    Message,
    delimited,
    encode,
)
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.sasl import Digest, rc4
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.tokens import (
    Token,
    credentials,
    from_url_text,
    read_credentials,
)

TOKEN = Token(b"id", b"\xff", "K", "s")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ([(1, 150)], "089601"),
        ([(2, "testing")], "120774657374696e67"),
        ([(3, b"\x08\x96\x01")], "1a03089601"),
        ([(1, -2)], "08feffffffffffffffff01"),
        ([(1, 0), (2, None), (16, "")], "0800820100"),
        ([(1, "\udcff")], "0a013f"),
    ],
)
def test_known_encodings(fields, expected):
    assert encode(*fields).hex() == expected


@pytest.mark.parametrize("number", [0, 127, 128, -104, 2**63 - 1, -(2**63)])
def test_numbers_come_back(number):
    assert Message(encode((1, number))).number(1, default=5) == number


def test_a_message_is_read_past_fields_of_fixed_size():
    message = Message(b"\x2d1234\x3112345678" + encode((1, encode((2, "é"))), (1, b"")))
    assert [child.text(2) for child in message.children(1)] == ["é", ""]
    assert (message.number(9, default=5), message.child(9).blob(1), message.children(9)) == (5, b"", [])


@pytest.mark.parametrize("data", ["08", "0880", "0a05ab", "0b", "0d00", "08" + "ff" * 11, "0a" + "ff" * 9 + "01"])
def test_garbage_is_an_os_error(data):
    with pytest.raises(OSError):
        Message(bytes.fromhex(data))


@pytest.mark.parametrize(
    ("size", "vint"), [(0, "00"), (127, "7f"), (128, "8f80"), (256, "8e0100"), (65536, "8d010000")]
)
def test_credentials_in_the_writable_format(size, vint):
    tokens = {"a": TOKEN._replace(identifier=b"i" * size), "": TOKEN}
    first = b"\1a" + bytes.fromhex(vint) + b"i" * size + b"\1\xff\1K\1s"
    data = b"HDTS\0\2" + first + b"\0\2id\1\xff\1K\1s\0"
    assert credentials(tokens) == data
    assert read_credentials(data) == tokens


def test_credentials_in_the_protobuf_format():
    entry = encode((1, "a"), (2, encode(*enumerate(TOKEN, 1))))
    assert read_credentials(b"HDTS\1" + delimited(encode((1, entry)))) == {"a": TOKEN}


@pytest.mark.parametrize("data", [b"", b"HDTS\2\0\0", b"HDTS\0\1\5a", b"HDTS\0\xff"])
def test_broken_credentials(data):
    with pytest.raises(OSError):
        read_credentials(data)


@pytest.mark.parametrize("text", ["", "A", "AAAAA", "é"])
def test_a_broken_token_from_webhdfs(text):
    with pytest.raises(OSError):
        from_url_text(text)


def test_the_example_of_rfc_2831():
    challenge = b'realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8'
    digest = Digest(challenge, b"chris", b"secret", b"imap/elwood.innosoft.com", b"OA6MHXh6VqTrRk")
    assert digest.response == (
        b'charset=utf-8,username="chris",realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",nc=00000001,'
        b'cnonce="OA6MHXh6VqTrRk",digest-uri="imap/elwood.innosoft.com",'
        b"response=d388dad90d4bbd760a152321f2143af7,qop=auth"
    )
    assert digest.conclude(b"rspauth=ea40f60335c427b5527b84dbabcdfffd") is None
    with pytest.raises(OSError, match="did not prove"):
        digest.conclude(b"rspauth=" + b"0" * 32)


@pytest.mark.parametrize(
    ("offer", "ending"),
    [
        (b'nonce="n"', b",qop=auth"),
        (b'qop="auth, auth-int"', b",qop=auth-int"),
        (b'qop="auth,auth-conf",cipher="3des,rc4,des"', b',qop=auth-conf,cipher="rc4"'),
        (b'qop="auth-conf,auth-int",cipher="3des,rc4-40"', b",qop=auth-int"),
    ],
)
def test_the_strongest_protection_is_chosen(offer, ending):
    assert Digest(offer, b"u", b"p", b"/default", b"c").response.endswith(ending)


def test_encryption_without_rc4_is_refused():
    with pytest.raises(OSError, match="rc4"):
        Digest(b'qop="auth-conf",cipher="3des"', b"u", b"p", b"/default", b"c")


@pytest.mark.parametrize(
    ("key", "offset", "stream"),
    [
        ("0102030405", 0, "b2396305f03dc027ccc3524a0a1118a8"),
        ("0102030405", 256, "1cfcf62b03eddb641d77dfcf7f8d8c93"),
        ("0102030405060708090a0b0c0d0e0f10", 0, "9ac7cc9a609d1ef7b2932899cde41b97"),
    ],
)
def test_the_vectors_of_rfc_6229(key, offset, stream):
    assert bytes(islice(rc4(bytes.fromhex(key)), offset, offset + 16)).hex() == stream
