"""The gang's channel: its lines, and all that a stranger can say to a leader's port."""

import contextlib
import json
import sys
from types import SimpleNamespace
from unittest.mock import patch

from ansible_collections.jobyard.core.plugins.module_utils._supervisor import tls
from ansible_collections.jobyard.core.plugins.module_utils._supervisor.channel import Channel
from ansible_collections.jobyard.core.plugins.module_utils._supervisor.gang_server import GangServer
from ansible_collections.jobyard.core.plugins.module_utils._supervisor.loop import Loop
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.gang_key import new_gang_key

from . import Target

TARGET = Target()
KEY = new_gang_key()
# The key is new in each process, so inputs hold this in the place of its name.
NAME, ANY_NAME = tls._name_of(KEY).encode(), b"gang-" + b"0" * 32
# Making these anew would take most of the time.
SERVER, CLIENT_CONTEXT = tls.Server(lambda: [KEY]), tls.client_session(KEY)._tls.context
WITHOUT_TLS = SimpleNamespace(encrypt=bytes, decrypt=bytes)
HELLO = '{"type": "hello", "proof": "%s", "node": 1, "nonce": "5e", "rank_ports": [29500]}\n' % ("0a" * 32)


class Wire:
    """Stands for a socket. What is fed to it reaches the loop's reader, and what is sent gathers in `sent`."""

    def __init__(self, loop):
        self.loop, self.sent, self.is_closed = loop, b"", False

    def fileno(self):
        return id(self)

    def setblocking(self, *_):
        pass

    setsockopt = setblocking

    def recv(self, size):
        assert not self.is_closed
        return self._arrived

    def send(self, data):
        self.sent += data
        return len(data)

    def close(self):
        self.is_closed = True

    def feed(self, data):
        self._arrived = data
        self.loop.readers.get(self.fileno(), list)()
        self.flush()

    def flush(self):
        self.loop.writers.get(self.fileno(), list)()


def hear(pieces):
    """What a channel passes on, and then its loss. The last piece is followed by the connection's end."""
    wire, heard = Wire(Loop()), []
    channel = Channel(wire.loop, wire, WITHOUT_TLS, heard.append, lambda _: heard.append("lost"))
    channel.keep_alive(60)
    for piece in [*pieces, b""]:
        wire.feed(piece)
    assert wire.is_closed and not wire.loop.readers and not wire.loop.writers
    assert heard.pop() == "lost"
    return heard


def cut(data):
    size = max(data[-1] + 1, len(data) // 100) if data else 1
    return [data[start : start + size] for start in range(0, len(data), size)]


@TARGET.parser(
    HELLO + '{"type": "beat"}\n{"type": "exited", "rank": 0, "exit_code": 0, "oom": false, "cause": null}\n{"type": ',
    '{"type": "log", "source": "0", "data": "\\u00e9\\n"}\r\n{"type": "settled", "reading": {"wall_s": 1.5e3}}\n',
)
def lines(data):
    heard = hear([data])
    assert all(isinstance(message, dict) and message["type"] != "beat" for message in heard)
    assert len(heard) <= data.count(b"\n"), "a line has counted before its end"
    assert json.dumps(hear(cut(data))) == json.dumps(heard)


@TARGET.parser(b'epoch 1\r\n\x1b[1m\xff\x00"}\n{"type": "exited"}\n')
def log(data):
    wire, report = Wire(Loop()), {"type": "log", "source": "0", "is_stderr": False, "data": data.decode("latin-1")}
    Channel(wire.loop, wire, WITHOUT_TLS, None, None).send(report)
    wire.flush()
    assert hear(cut(wire.sent)) == [report]


@contextlib.contextmanager
def stranger():
    """A connection to a leader's port, which must be neither admitted nor left behind."""
    loop, admitted = Loop(), []
    wire, listener = Wire(loop), Wire(loop)
    listener.accept = lambda: (wire, None)
    run = SimpleNamespace(gang_keys=lambda: [KEY], intent={"nodes": 2})
    with patch.object(tls, "Server", lambda _: SERVER):
        GangServer(loop, run, listener, lambda _, hello: admitted.append(hello))
    listener.feed(b"")
    yield wire
    wire.feed(b"")
    assert not admitted
    assert wire.is_closed and list(loop.readers) == [listener.fileno()] and not loop.writers


@TARGET.parser(tls.client_session(KEY).encrypt(b"").replace(NAME, ANY_NAME), "GET / HTTP/1.1\r\n\r\n")
def outside_tls(data):
    # Python itself refuses a server name that is not ASCII, and prints why.
    with stranger() as wire, patch.object(sys, "unraisablehook", lambda _: None):
        for piece in cut(data.replace(ANY_NAME, NAME)):
            wire.feed(piece)
    assert b"challenge" not in wire.sent


@TARGET.parser(HELLO, '{"type": "beat"}\n{"type": "hello", "proof": ["\\u00e9"]}\n')
def inside_tls(data):
    """TLS does not ask who the client is, so only the proof keeps it out."""
    client = tls.Session(CLIENT_CONTEXT, NAME.decode())
    with stranger() as wire:
        wire.feed(client.encrypt(b""))
        told, wire.sent = client.decrypt(wire.sent), b""
        wire.feed(client.encrypt(data))
        told += client.decrypt(wire.sent)
    assert [json.loads(line)["type"] for line in told.splitlines()] in ([], ["challenge"])
