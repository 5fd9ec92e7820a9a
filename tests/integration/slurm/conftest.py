import uuid

import pytest
from support.slurm import PREEMPTION, slurm_cluster
from support.target import Target
from support.user import User


@pytest.fixture(scope="session")
def shared_slurm(tmp_path_factory):
    with slurm_cluster(tmp_path_factory.mktemp("slurm"), EXTRA_CONF=PREEMPTION, MESSAGE_TIMEOUT="3") as cluster:
        yield cluster


@pytest.fixture
def slurm(request, tmp_path):
    """The shared cluster, or with the mark `cluster` one of the test's own."""
    mark = request.node.get_closest_marker("cluster")
    if mark:
        with slurm_cluster(tmp_path / "slurm", **mark.kwargs) as cluster:
            yield cluster
    else:
        cluster = request.getfixturevalue("shared_slurm")
        yield cluster
        cluster.clear()


@pytest.fixture
def login(slurm, tmp_path, monkeypatch):
    """The login node without Ansible: the operations are called in this process."""
    login = Target(tmp_path)
    login.name = f"job-{uuid.uuid4().hex[:8]}"
    login.variables |= {"jobyard_backend": "slurm", "jobyard_env": slurm.environment}
    monkeypatch.setenv("MARKS", str(login.marks))
    return login


@pytest.fixture
def user(slurm, tmp_path):
    """A user at a laptop, who reaches the login node `slurm` over ssh."""
    user = User(tmp_path / "laptop", slurm.inventory)
    yield user
    user.close_connections()
