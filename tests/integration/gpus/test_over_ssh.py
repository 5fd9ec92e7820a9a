"""GPUs as a user meets them, on real ssh hosts. Only nvidia-smi is a stand-in."""

import json
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from jobyard import runner
from support.gpus import WITNESS, Gpus, starts
from support.user import HOLD
from support.waiting import eventually
from support.witness import STUBBORN

HOSTS = ("node01", "node02")


@pytest.fixture
def gpus(user, tmp_path):
    """The group `gpu` has two hosts of eight."""
    gpus = {host: Gpus(tmp_path / "gpus" / host, 8) for host in HOSTS}
    hosts = {host: {"jobyard_env": each.variables, "jobyard_timeouts": {"stop": "1s"}} for host, each in gpus.items()}
    (tmp_path / "gpus.yml").write_text(json.dumps({"gpu": {"hosts": hosts}}))
    user.inventories.append(tmp_path / "gpus.yml")
    return gpus


def test_a_sweep_and_jobs_that_race_and_are_killed_never_share_a_gpu(user, gpus):
    common = {"target": "gpu", "env": {"MARKS": str(user.marks)}}
    with runner.connect(user.inventories) as yard:

        def rival(number):
            """Of every three, one ends by itself, one is cancelled, and one has its supervisor killed."""
            chance, name = random.Random(number), f"{user.name}-{number}"
            size = {"resources": {"gpus": chance.choice([1, 2, 3])}, "nodes": chance.choice([1, 1, 2])}
            body = f"{STUBBORN}; sleep {600 if number % 3 else 0.3}"
            job = yard.run({"name": name, "run": WITNESS + body, **size, **common}, wait=False)
            eventually(lambda: any(start[0] == name for start in starts(user.marks)), timeout=200)
            time.sleep(chance.random() / 2)
            if number % 3 == 1:
                job.cancel()
            elif number % 3 == 2:
                keeper = int(job.native_id)
                python = processes.link_of(keeper, "exe")
                own = [pid for pid in processes.descendants([keeper]) if processes.link_of(pid, "exe") == python]
                for number_of_signal in (signal.SIGSTOP, signal.SIGKILL):
                    processes.send([keeper, *own], number_of_signal)
            return job

        with ThreadPoolExecutor(6) as pool:
            rivals = [pool.submit(rival, number) for number in range(18)]
            eventually(lambda: starts(user.marks))
            sweep = {"name": user.name, "run": WITNESS + "sleep 0.5", "matrix": {"N": list(range(64))}}
            # Below the 16 GPUs, so that the later jobs run beside it and not behind it.
            points = yard.run({**sweep, "resources": {"gpus": 1}, "parallel": 12, **common}).points
        endings = [rival.result().wait().state for rival in rivals]
    assert endings == 6 * ["succeeded", "cancelled", "failed"]
    witnessed = [(host, int(index)) for name, host, index in starts(user.marks) if name == user.name]
    assert sorted(witnessed) == sorted((host, index) for point in points for host, (index,) in point["gpus"].items())
    assert len(witnessed) == 64
    assert {host for host, _ in witnessed} == set(HOSTS)
    whole = user.job(target="gpu", name=f"{user.name}-all", nodes=2, resources={"gpus": 8}, run=WITNESS)
    assert user.record("run", whole)["gpus"] == dict.fromkeys(HOSTS, list(range(8)))  # noqa: RUF024
    assert len(starts(user.marks)) > 64 + 18


def test_list_and_doctor_show_who_holds_each_gpu(user, gpus):
    gpus["node01"].compute_on(7)
    user.jobyard("run", "-d", user.job(target="node01", resources={"gpus": 2}, run=WITNESS + HOLD))
    eventually(lambda: starts(user.marks))
    listed = [line.split() for line in user.jobyard("list", "-t", "gpu").stdout.splitlines()]
    model = ["NVIDIA", "H100", "80GB", "HBM3"]
    assert listed[-4:] == [
        ["node01", "0,1", *model, user.name],
        ["node01", "2,3,4,5,6", *model, "free"],
        ["node01", "7", *model, "process", "4711", "(python)"],
        ["node02", "0,1,2,3,4,5,6,7", *model, "free"],
    ]
    assert "node01: 0,1" in user.jobyard("status", user.name, "-t", "node01").stdout
    said = " ".join(user.jobyard("doctor", "-t", "node01").stdout.split())
    assert f"0,1 in use by {user.name}; 2,3,4,5,6 free; 7 in use by process 4711 (python)" in said
    user.finish()
