"""What a Hadoop RPC server says to a client with the token (id, pw), whose random bytes are all zero."""

import base64
import hashlib

from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.protobuf import delimited, encode
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire.sasl import Direction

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
