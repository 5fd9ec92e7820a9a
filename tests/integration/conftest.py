import tempfile

import pytest
from support.batch import site_apart
from support.cluster import started
from support.slurm import PREEMPTION, slurm_cluster
from support.user import User
from support.witness import Witness


@pytest.fixture(scope="session")
def ssh(tmp_path_factory):
    with started("ssh", tmp_path_factory.mktemp("ssh")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def shared_slurm(tmp_path_factory):
    settings = {"EXTRA_CONF": PREEMPTION, "HIDDEN": "1", "MESSAGE_TIMEOUT": "3"}
    with slurm_cluster(tmp_path_factory.mktemp("slurm"), **settings) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def shared_gridengine(tmp_path_factory):
    with site_apart("gridengine", tmp_path_factory.mktemp("gridengine"), CONTAINERS="1") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def shared_htcondor(tmp_path_factory):
    with site_apart("htcondor", tmp_path_factory.mktemp("htcondor"), CONTAINERS="1") as cluster:
        yield cluster


@pytest.fixture
def short_tmpdir():
    """Under a path as long as pytest's, jobyard would use /tmp and the newest ansible-playbook would not start."""
    with tempfile.TemporaryDirectory() as name:
        yield name


@pytest.fixture
def local_user(tmp_path):
    """A user without an inventory, whose jobs run on localhost."""
    return User(tmp_path)


@pytest.fixture
def user(tmp_path, ssh):
    """A user whose inventory has `ssh`, eight hosts behind a real sshd, and `pair`, the first two of them."""
    user = User(tmp_path, ssh.inventory, ssh.groups(tmp_path / "groups.yml", pair=["node01", "node02"]))
    yield user
    user.close_connections()


@pytest.fixture
def witness(tmp_path):
    return Witness(tmp_path / "witness")
