"""What a gang shows to the network."""

import contextlib
import select
import socket
import threading

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import network
from ansible_collections.jobyard.core.plugins.module_utils._supervisor import tls
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.gang_key import new_gang_key
from support.namespaces import Namespace, tool
from support.target import ADDRESSES, ending

pytest_plugins = ["support.target"]


@contextlib.contextmanager
def relay_to(port):
    """Yields a port that leads to the leader's, and all that has passed it."""
    passed, others, is_over = bytearray(), {}, threading.Event()

    def relay():
        while not is_over.is_set():
            for ready in select.select([listener, *others], [], [], 0.1)[0]:
                if ready is listener:
                    near, far = listener.accept()[0], socket.create_connection((ADDRESSES["n1"], port))
                    others.update({near: far, far: near})
                elif ready in others:
                    data = b""
                    with contextlib.suppress(ConnectionError):
                        data = ready.recv(1 << 16)
                        others[ready].sendall(data)
                    passed.extend(data)
                    if not data:
                        others.pop(other := others.pop(ready)).close()
                        other.close()

    with socket.create_server((ADDRESSES["n1"], 0)) as listener:
        thread = threading.Thread(target=relay)
        thread.start()
        try:
            yield listener.getsockname()[1], passed
        finally:
            is_over.set()
            thread.join()
            for each in others:
                each.close()


def test_the_log_does_not_cross_the_network_in_clear(target):
    ticket = target.lead(nodes=2, run="seq 100000; echo confidential")
    with relay_to(ticket["port"]) as (port, passed):
        target.join({**ticket, "port": port}, "n2")
        assert ending(target.wait()) == ("succeeded", None, 0)
    assert target.output("1").split() == [*(b"%d" % n for n in range(1, 100001)), b"confidential"]
    assert len(passed) > 500_000 and b"confidential" not in passed


def test_a_member_joins_with_the_key_of_a_repeated_submit(target):
    target.lead(nodes=2, run="true")
    target.join(target.lead(nodes=2, run="true"), "n2")
    assert ending(target.wait()) == ("succeeded", None, 0)


def test_a_follower_takes_no_other_certificate_than_its_own():
    follower, leader = tls.client_session(new_gang_key()), tls.Session(tls._serving(new_gang_key()))
    leader.decrypt(follower.encrypt(b"hello"))
    with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
        follower.decrypt(leader.encrypt(b""))


def test_a_leader_whose_name_means_nothing_to_it_listens_on_one_address(target, monkeypatch):
    monkeypatch.setitem(ADDRESSES, "n1", "localhost..")  # No resolver is asked about such a name.
    ticket = target.lead(nodes=2, run="true")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((ADDRESSES["n3"], ticket["port"]))
    target.join(ticket, "n2")
    assert ending(target.wait()) == ("succeeded", None, 0)


@pytest.mark.parametrize(
    ("address", "members", "bound"),
    [
        ("10.1.0.1", ["10.2.0.9"], "10.1.0.1"),
        ("localhost", ["10.2.0.9"], "127.0.0.1"),
        ("named", ["10.1.0.9"], "10.2.0.1"),
        ("debian", ["debian", "10.2.0.9"], "10.2.0.1"),
        ("debian", ["127.0.0.3"], "127.0.1.1"),
        ("debian", ["unknown"], "10.1.0.1"),
        ("10.9.9.9", ["10.2.0.9"], "10.2.0.1"),  # As behind NAT.
    ],
)
def test_the_leader_listens_where_its_members_will_come(tmp_path, address, members, bound):
    (tmp_path / "hosts").write_text("127.0.1.1 debian\n10.2.0.1 named\n")
    with contextlib.ExitStack() as stack:
        for kind in ("net", "mnt"):
            stack.enter_context(stack.enter_context(contextlib.closing(Namespace(kind))).entered())
        tool("mount", "--make-rprivate", "/")
        tool("mount", "--bind", tmp_path / "hosts", "/etc/hosts")
        tool("ip", "link", "add", "one", "type", "veth", "peer", "name", "two")
        for name, own in (("one", "10.1.0.1/24"), ("two", "10.2.0.1/24")):
            tool("ip", "address", "add", own, "dev", name)
        for name in ("lo", "one", "two"):
            tool("ip", "link", "set", name, "up")
        with network.listen(address, members) as listener:
            assert listener.getsockname()[0] == bound
            network.connect(address, bound, listener.getsockname()[1], timeout=5).close()
