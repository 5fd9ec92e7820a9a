import pytest
from support.slurm import Login, give, slurm_cluster
from support.user import User


@pytest.fixture
def slurm(request, tmp_path):
    """The shared cluster, or with the mark `cluster` one of the test's own. `tmp_path` becomes its user's."""
    give(tmp_path)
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
    login = Login(tmp_path, slurm)
    monkeypatch.setenv("MARKS", str(login.marks))
    return login


@pytest.fixture
def user(slurm, tmp_path):
    """A user at a laptop, who reaches the login node `slurm` over ssh."""
    user = User(tmp_path / "laptop", slurm.inventory)
    yield user
    user.close_connections()
