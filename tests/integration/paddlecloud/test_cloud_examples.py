"""The whole path, from the command and from a play."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support.cluster import ROOT, built, needs_isolation
from support.paddlecloud import KEYS, Service, flags_of
from support.user import User


@pytest.fixture
def client_user(tmp_path):
    """A user with the examples, their inventory, and the client on PATH."""
    user = User(tmp_path, "paddlecloud/inventory.yml")
    shutil.copytree(ROOT / "examples", user.folder, dirs_exist_ok=True)
    user.service = Service(tmp_path / "service", user.home)
    user.environment["PATH"] += f":{user.service.path}"
    yield user
    user.service.stop()


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_two_paddle_processes_learn_the_same_weights(client_user):
    needs_isolation()
    python = built("examples/installed").parent / "bin"
    client_user.service.set(environment={"PATH": f"{python}:{os.defpath}", "HOME": str(client_user.home)})
    shown = client_user.jobyard("run", "paddlecloud/job.yml").stdout
    logs = [Path(path).read_text() for path in re.findall(r"^\[[01]\] Log: file://(.+)$", shown, re.MULTILINE)]
    assert [re.findall("^weights: (.+)$", log, re.MULTILINE) for log in logs] == [["1.000 2.000"]] * 2
    (job,) = client_user.service.jobs()
    assert json.loads((job / "trainer-0/metrics.json").read_text())["world_size"] == 2
    assert client_user.jobyard("logs", "paddle-cloud").stdout == shown


def test_the_example_sends_the_request_of_paddlerecs_script(client_user):
    client_user.service.user_config.unlink()
    (record,) = client_user.json("run", "paddlecloud/paddlerec/job.yml")
    (call,) = client_user.service.calls("train")
    assert call[:6] == ["job", "--ak", KEYS["ak"], "--sk", KEYS["sk"], "train"]
    assert flags_of(call[6:]) == {
        "--cluster-name": "MY-CLUSTER",
        "--job-version": "paddle-fluid-v1.7.1",
        "--mpi-priority": "normal",
        "--mpi-wall-time": "300:59:00",
        "--mpi-nodes": "2",
        "--is-standalone": "0",
        "--mpi-memory": "110Gi",
        "--job-name": f"ctr_model-{record['key'][:12]}",
        "--start-cmd": "sh train.sh",
        "--group-name": "research",
        "--job-conf": "config.ini",
        "--files": "train.sh",
        "--json": "",
    }
    sent = client_user.service.job(record["native_id"]) / "conf"
    assert sent.read_text() == (client_user.folder / "paddlecloud/paddlerec/config.ini").read_text()
    assert client_user.service.log(record["native_id"], "trainer-1") == "Trainer 1 of 2 would train for 3 epochs.\n"


@pytest.mark.slow
def test_a_play_shows_no_credential_and_a_retry_asks_for_them(client_user):
    job = {"name": "secretive", "run": "false", "paddlecloud": {**KEYS, "config": {"fs_ugi": "me,hunter2"}}}
    play = [{"hosts": "paddlecloud", "gather_facts": False, "tasks": [{"jobyard.core.paddlecloud_job": job}]}]
    result = client_user.play(play, "-vvv", "--diff", exits=2)
    shown = result.stdout + result.stderr
    assert re.search(r"PaddleCloud reports that job-\w+ failed", shown)
    assert [secret for secret in (*KEYS.values(), "hunter2") if secret in shown] == []
    assert "Run the job file" in client_user.jobyard("retry", "secretive", exits=2).stderr
    assert len(client_user.service.jobs()) == 1
