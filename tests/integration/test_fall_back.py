"""Lists of targets. The YARN tests have one whose first target comes and goes."""

import json
import socket
import sys

import pytest
from support.user import HOLD, MARK


@pytest.fixture
def user(local_user):
    """`down` is a YARN that refuses connections, and `silent` a host that does."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        url, local = (
            f"http://127.0.0.1:{port}",
            {"ansible_connection": "local", "ansible_python_interpreter": sys.executable},
        )
        hosts = {
            "down": {**local, "jobyard_backend": "yarn", "jobyard_yarn": {"resource_managers": [url], "webhdfs": url}},
            "silent": {"ansible_host": "127.0.0.1", "ansible_port": port},
            "spare": local,
        }
        local_user.inventories.append(local_user.home / "inventory.yml")
        local_user.inventories[0].write_text(json.dumps({"all": {"hosts": hosts}}))
        yield local_user


@pytest.mark.slow
def test_racing_submits_fall_back_once_and_the_job_is_found_there(user):
    file = user.job(run=f"{MARK}; {HOLD}", target=["down", "spare", "localhost"])
    racers = [user.start("jobyard", "run", file, "-d") for _ in range(3)]
    said = " ".join(" ".join(racer.communicate()[1] for racer in racers).split())
    assert [racer.returncode for racer in racers] == [0, 0, 0], said
    assert "down took nothing, so the job goes to spare. The ResourceManager does not answer" in said
    user.finish()
    assert user.record("wait", file)["target"] == "spare"
    assert not user.record("run", file, "--set", "target=[localhost, spare]")["changed"]
    assert len(user.marked("ran")) == 1


def test_a_target_whose_records_cannot_be_read_stops_the_submit(user):
    file = user.job(run=MARK, target=["localhost", "silent"])
    assert "silent is unreachable" in user.json("run", file, exits=4)["error"]
    assert user.marked("ran") == []


@pytest.mark.slow
def test_a_refusal_is_not_passed_on(user):
    file = user.job(run=MARK, target=["down", "localhost"], resume=True)
    assert "JOB_DIR is scratch" in user.json("run", file, exits=2)["error"]
    assert user.marked("ran") == []


@pytest.mark.slow
def test_a_sweep_that_grows_stays_with_its_finished_points(user):
    file = user.job(run=MARK, target=["spare", "localhost"], matrix={"N": [1]})
    user.jobyard("run", file)
    record = user.record("run", file, "--set", "matrix.N=[1, 2]", "--set", "target=[localhost, spare]")
    assert (record["target"], len(user.marked("ran"))) == ("spare", 2)
