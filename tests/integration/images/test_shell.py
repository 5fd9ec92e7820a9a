"""`jobyard shell` in a job's image."""

import json

import pytest
from support import access
from support.access import run_beside, variables_beside
from support.cluster import ROOT
from support.target import until
from support.user import User, command_lines
from support.waiting import eventually

SECRET = "made-up-90b2c4"


@pytest.fixture
def user(target, cluster, tmp_path):
    """At a laptop, with an inventory that leads over ssh to the target's store."""
    target.variables["jobyard_env"]["PATH"] = f"/usr/bin:/bin:{(ROOT / '.build/containers/apptainer/bin').resolve()}"
    own = {**target.variables, "jobyard_home": str(target.home())}
    user = User(tmp_path / "laptop", cluster.inventory, tmp_path / "inventory.json")
    user.inventories[1].write_text(json.dumps({"all": {"hosts": {"slurm": own}}}))
    user.name = target.name
    user.job(target="slurm", run="true")
    yield user
    user.close_connections()


@pytest.mark.parametrize(
    ("runtime", "backend"),
    [
        ("podman", "host"),
        pytest.param("podman", "slurm", marks=pytest.mark.slow),
        pytest.param("apptainer", "host", marks=pytest.mark.slow),
        pytest.param("apptainer", "slurm", marks=pytest.mark.slow),
    ],
)
def test_the_shell_is_in_a_container_like_the_ranks_and_leaves_none(target, user):
    setup = "export BY_SETUP=$(cat /version)"
    target.submit(setup=setup, secrets=["TOKEN"], secret_values={"TOKEN": SECRET}, run=until("finish"))
    found = variables_beside(user)
    assert (found["FROM_IMAGE"], found["BY_SETUP"], found["TOKEN"], found["RANK"]) == ("image", "1", SECRET, "0")
    access.try_terminal(user)
    access.try_pipes(user)
    access.try_dying(user)
    with access.interrupted(user):
        assert not [line for line in command_lines().values() if SECRET.encode() in line]
    target.mark("finish")
    assert target.wait()["state"] == "succeeded"

    afterwards = run_beside(user, "sh", "-c", 'cat /version; echo " $FROM_IMAGE $JOB_NAME"')
    assert (afterwards.stdout.decode(), afterwards.stderr) == (f"1 image {user.name}\n", b"")
    target.note_unreaped()
    eventually(lambda: not target.leftovers())
