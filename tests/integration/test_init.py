"""`jobyard init` on plain hosts, and the default inventory."""

import json
import re

import pytest
from support.cluster import needs_isolation
from support.gpus import Gpus
from support.ssh_alias import Newcomer

WRITTEN = """\
# My machines
all:
    hosts:
        desk:   {ansible_connection: local}   # this one
    vars: {jobyard_env: {A: '1'}}
"""


@pytest.fixture
def newcomer(ssh, tmp_path):
    needs_isolation()  # Where Slurm is installed and not configured, sinfo asks DNS.
    with Newcomer(tmp_path, ssh, box="127.0.0.2") as newcomer:
        yield newcomer


def write_default(user, text):
    path = user.home / ".config/jobyard/inventory.yml"
    path.parent.mkdir(parents=True)
    path.write_text(text)


def test_a_host_is_added_once_and_later_commands_find_it(newcomer, tmp_path):
    write_default(newcomer, WRITTEN)
    first = newcomer.json("init", "box", "-e", f"jobyard_home={tmp_path}/store TOKEN=hush")
    added = f"        box:\n          jobyard_home: {tmp_path}/store\n          jobyard_backend: host\n"
    expected = WRITTEN.replace("    vars", f"{added}    vars")
    assert first["changed"] and newcomer.default_inventory.read_text() == expected
    assert {"host": "box", "check": "logout", "status": "ok"}.items() <= first["findings"][-1].items()

    with_gpus = json.dumps({"jobyard_env": Gpus(tmp_path / "gpus", 2).variables})
    second = newcomer.jobyard("init", "box", "-e", with_gpus)
    assert "already in" in second.stderr and re.search("a plain host: .*, 2 NVIDIA H100", second.stdout)
    assert newcomer.default_inventory.read_text() == expected

    result = newcomer.jobyard("run", "-t", "box", "--", "printenv", "TEST_HOST", "A")
    assert result.stdout == "node01\n1\n"


def test_a_host_that_does_not_answer_is_not_written_down(newcomer):
    assert "bxo is unreachable" in newcomer.json("init", "bxo", exits=4)["error"]
    assert not newcomer.default_inventory.exists()


def test_removing_old_runs_by_the_default_inventory_needs_a_target(local_user):
    write_default(local_user, WRITTEN)
    assert "Choose with -t" in local_user.json("remove", "--older-than", "1d", exits=2)["error"]
    assert local_user.json("remove", "--older-than", "1d", "-t", "desk") == []
