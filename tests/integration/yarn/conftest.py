import os
import tempfile
import uuid
from pathlib import Path
from unittest import mock

import pytest
from support.index import index  # noqa: F401
from support.target import Target
from support.user import User
from support.yarn import give_to_containers, yarn_cluster


@pytest.fixture(scope="session")
def shared_yarn(tmp_path_factory):
    with yarn_cluster(tmp_path_factory.mktemp("yarn")) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def _open_tmp_path(tmp_path):
    give_to_containers(tmp_path)


@pytest.fixture
def open_folder():
    """For a jobyard_data of `edge`, which is outside the cluster's mounts and so finds pytest's root closed."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        give_to_containers(Path(folder))
        yield Path(folder)


@pytest.fixture
def yarn(shared_yarn):
    shared_yarn.await_health()
    yield shared_yarn
    shared_yarn.clear()


@pytest.fixture
def edge(yarn, tmp_path):
    """The target without Ansible: the operations are called in this process."""
    edge = Target(tmp_path)
    edge.name = f"job-{uuid.uuid4().hex[:8]}"
    edge.variables = {
        "jobyard_backend": "yarn",
        "jobyard_yarn": dict(yarn.settings),
        "jobyard_env": {"MARKS": str(edge.marks), **yarn.variables["jobyard_env"]},
        "jobyard_timeouts": {"stop": "1s", "silence": "12s"},
    }
    with mock.patch.dict(os.environ):  # The back end adds jobyard_env to it.
        yield edge


@pytest.fixture
def user(yarn, tmp_path):
    """A user at a laptop, who reaches the host `yarn` over ssh."""
    user = User(tmp_path / "laptop", yarn.inventory)
    yield user
    user.close_connections()
