"""What every batch scheduler must do. Each test runs on each real one, as a user who is not root."""

import pytest
from support.batch import SITES, BatchLogin
from support.slurm import give
from support.user import User


@pytest.fixture(params=["slurm", *SITES], autouse=True)
def scheduler(request, tmp_path):
    """The shared cluster. `tmp_path` becomes its user's."""
    give(tmp_path)
    cluster = request.getfixturevalue(f"shared_{request.param}")
    with cluster.visited():
        cluster.await_all_nodes()
        yield cluster
        cluster.clear()


@pytest.fixture
def login(scheduler, tmp_path, monkeypatch):
    login = BatchLogin(tmp_path, scheduler)
    monkeypatch.setenv("MARKS", str(login.marks))
    return login


@pytest.fixture
def user(scheduler, tmp_path):
    """A user at a laptop, who reaches the login node over ssh. It has the name of its back end."""
    user = User(tmp_path / "laptop", scheduler.inventory)
    yield user
    user.close_connections()
