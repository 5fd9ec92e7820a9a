import socket

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._programs.singa.binary import installation_in, job_id
from ansible_collections.jobyard.core.plugins.module_utils._programs.singa.node_setup import _own_ip_address


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ("localhost:2181", "/tmp/singa-log/")),
        ('zookeeper_host: "a:1,b:2"\r\nlog_dir:"/l#1"\r\n', ("a:1,b:2", "/l#1")),
        (
            "\ufeffzookeeper_host : 'a:1' # it's zookeeper_host: \"b:2\"\n  # log_dir: '/old'",
            ("a:1", "/tmp/singa-log/"),
        ),
        ("other: \"log_dir: '/x'\"", ("localhost:2181", "/tmp/singa-log/")),
    ],
)
def test_singa_conf(text, expected):
    assert installation_in(text) == expected


@pytest.mark.parametrize("key", ["0" * 32, "f" * 32, f"{10**9 - 2:032x}"])
def test_job_ids_differ_by_attempt_and_fit_an_int(key):
    ids = {job_id({"key": key}, attempt) for attempt in (1, 2, 3)}
    assert len(ids) == 3
    assert all(10**9 <= each < 2**31 for each in ids)


@pytest.fixture
def own_address(monkeypatch):
    def look_up(name):
        if name == "alias":
            raise socket.gaierror
        return {"self": "127.0.1.1", "a": "192.0.2.1", "b": "192.0.2.2"}[name]

    monkeypatch.setattr(socket, "gethostbyname", look_up)
    return lambda names, procs: _own_ip_address({"hosts": names, "addresses": names, "procs": procs, "node": 1})


def test_a_name_is_passed_as_its_ip_address(own_address):
    assert own_address(["a", "b"], [1, 1]) == "192.0.2.2"
    assert own_address(["a", "self"], [0, 2]) == "127.0.1.1"


@pytest.mark.parametrize(("name", "problem"), [("self", "means 127.0.1.1"), ("alias", "gives no IPv4 address")])
def test_an_address_that_peers_cannot_use(own_address, name, problem):
    with pytest.raises(InvalidJob, match=f"{name} {problem}.* Set jobyard_address for {name}"):
        own_address(["a", name], [1, 1])
