import os

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from support import images
from support.contained import ContainerTarget
from support.index import index  # noqa: F401
from support.slurm import give, slurm_cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A Slurm whose ordinary user has both runtimes, and whose registry has `tiny:1`."""
    with slurm_cluster(tmp_path_factory.mktemp("images"), CONTAINERS="1") as cluster:
        images.push(images.registry_of(cluster), "tiny:1")
        yield cluster


@pytest.fixture(params=["apptainer", "podman"])
def runtime(request):
    return request.param


@pytest.fixture(params=["host", "slurm"])
def backend(request):
    return request.param


@pytest.fixture
def target(cluster, runtime, backend, tmp_path, monkeypatch):
    """Its jobs run in `tiny:1`, and find in $MARKS a folder where the test can see what they did."""
    give(tmp_path)
    target = ContainerTarget(tmp_path, cluster, backend, runtime)
    monkeypatch.setenv("MARKS", str(target.marks))
    monkeypatch.setenv("TMPDIR", str(target.temporary))
    monkeypatch.setenv("XDG_RUNTIME_DIR", f"/run/user/{cluster.uid}")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    yield target
    cluster.clear()
    assert processes.end(target.processes, grace=0, timeout=60)
