"""Others who can reach the leader's port, or who have an account on its host."""

import contextlib
import json
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._supervisor import tls
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.gang_key import new_gang_key
from support.target import ADDRESSES
from support.waiting import eventually

pytest_plugins = ["support.target"]


@contextlib.contextmanager
def stranger_at(ticket):
    """Yields the connection and what is heard on it, once the leader has sent its challenge.

    The stranger knows the server name, which crosses the network in clear.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    plain = socket.create_connection((ADDRESSES["n1"], ticket["port"]), timeout=20)
    name = tls._name_of(ticket["common"]["gang_key"])
    with context.wrap_socket(plain, server_hostname=name) as stranger, stranger.makefile("rb") as heard:
        assert set(json.loads(heard.readline())) == {"type", "nonce"}
        yield stranger, heard


def test_strangers_at_the_leaders_port_learn_nothing_and_change_nothing(target, witness):
    ticket = target.lead(nodes=2, run=witness.job())
    eventually(lambda: target.record()["message"] == "waiting for n2 to join")
    hello = {"type": "hello", "node": 1, "nonce": "0", "rank_ports": []}
    proofs = ("0" * 64, "é", None, 7, [[]])
    messages = [{"type": "cancelled"}, {"type": []}, [], hello, *({**hello, "proof": proof} for proof in proofs)]
    garbage = [b"GET / HTTP/1.1\r\n\r\n", b"\xff\x00\xfe\n", b"[" * 30_000 + b"\n", b"9" * 30_000 + b"\n"]
    endless = b"x" * 100_000  # Hundreds of strangers could each have the leader keep as much as it will take.
    for said in [*garbage, endless, *(json.dumps(message).encode() + b"\n" for message in messages)]:
        # Closing on unread bytes resets the connection.
        with stranger_at(ticket) as (stranger, heard), contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            stranger.sendall(said)
            assert heard.read() == b""

    with contextlib.ExitStack() as stack:
        for _ in range(300):  # More than the leader keeps. Those who say nothing hold nobody up.
            stack.enter_context(stranger_at(ticket))
        target.join(ticket, "n2")
        assert target.wait()["state"] == "succeeded"
    witness.check(starts=2, ends=2)


def test_strangers_who_come_while_it_runs_keep_no_member_from_the_next_attempt(target, witness):
    ticket = target.lead(nodes=2, retry={"error": 1}, run=witness.held() + "[ $JOB_ATTEMPT = 2 ]")
    target.join(ticket, "n2")
    witness.await_starts(2)
    with contextlib.ExitStack() as stack:
        for said in [b"", b'{"type": "cancelled"}\n', b"\xff\n"] * 20:
            stack.enter_context(socket.create_connection((ADDRESSES["n1"], ticket["port"]))).sendall(said)
        witness.release()
        record = target.wait()
    assert (record["state"], record["attempt"]) == ("succeeded", 2)
    witness.check(starts=4)


def test_a_member_with_the_wrong_key_is_not_let_in(target, witness):
    ticket = target.lead(nodes=2, run=witness.job())
    target.join(ticket, "n2", gang_key=new_gang_key())
    assert target.wait(host="n2")["reason"] == "lost"
    record = target.record()
    assert (record["state"], record["message"]) == ("pending", "waiting for n2 to join")
    witness.check(starts=0)


def test_a_job_on_one_node_listens_on_no_port(target, witness):
    target.submit(run=witness.held())
    witness.await_starts()
    links = [os.readlink(entry) for pid in target.supervisor() for entry in os.scandir(f"/proc/{pid}/fd")]
    assert [link for link in links if link.startswith("socket:")] == []


@pytest.fixture
def open_folder():
    """pytest's folders are private, which would hide a store that is not. So would a careful umask."""
    if os.getuid():
        pytest.skip("only root can act as another user")
    umask = os.umask(0)
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)
    os.umask(umask)


def test_another_user_can_neither_read_a_job_nor_disturb_it(target, witness, open_folder):
    def as_nobody(*argv):
        return subprocess.run(argv, user="nobody", group=65534, extra_groups=[], cwd="/", env={}, capture_output=True)

    word = os.urandom(8).hex()
    target.path = open_folder
    target.home("n1").mkdir(0o755, parents=True)  # n2's is left to jobyard.
    (target.folder / "code").write_text(word)
    fields = {"workdir": ".", "env": {"PLAIN": word}, "secrets": ["TOKEN"], "secret_values": {"TOKEN": f"secret{word}"}}
    target.submit(**fields, nodes=2, run=witness.held(before='echo "$PLAIN" | tee made'))
    witness.await_starts(2)
    for packed in open_folder.glob("snapshot-*"):  # The controller's, which the harness keeps here.
        shutil.rmtree(packed)
    control = open_folder / "control"
    control.write_text(word)

    pids, (key,) = target.processes(), target.stored().gang_keys()
    places = [open_folder, *(f"/proc/{pid}/{name}" for pid in pids for name in ("cmdline", "environ", "cwd/", "fd/"))]
    assert as_nobody("/bin/grep", "-rlsa", "-e", word, "-e", key.splitlines()[2], *places).stdout.decode().split() == [
        str(control)
    ]
    reachable = as_nobody("/usr/bin/find", open_folder / "homes", "-type", "f").stdout.decode().split()
    assert reachable == [str(target.home() / ".jobyard-ignore")]
    assert as_nobody("/bin/touch", target.stored().path / "cancel.json").returncode
    witness.release()
    assert target.wait()["state"] == "succeeded"
    eventually(lambda: not target.processes())
    witness.check(starts=2, ends=2)
