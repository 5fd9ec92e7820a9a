import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support.cluster import started
from support.singa import SingaTarget


@pytest.fixture(scope="session")
def zookeeper(tmp_path_factory):
    with started("zookeeper", tmp_path_factory.mktemp("zookeeper")) as cluster:
        yield (cluster.path / "address").read_text()


@pytest.fixture
def hosts(tmp_path, monkeypatch, zookeeper):
    target = SingaTarget(tmp_path, zookeeper)
    monkeypatch.setenv("MARKS", str(target.marks))
    yield target
    assert processes.end(target.processes, grace=0, timeout=60)
