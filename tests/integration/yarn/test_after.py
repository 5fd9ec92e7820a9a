import json
import os
import shutil
import signal

import pytest
from support.cluster import ROOT
from support.pipelines import NOTE, check_a_failure_fails_all_successors, steps
from support.slurm import give, slurm_cluster
from support.target import ending, until
from support.user import HOLD
from support.waiting import eventually


def test_a_failure_fails_successors_that_yarn_never_saw(edge, yarn):
    first, second, _ = check_a_failure_fails_all_successors(edge)
    assert [len(yarn.applications(step.name)) for step in (first, second)] == [1, 0]


def test_a_held_run_can_be_cancelled_or_lost_and_a_queued_one_follows(edge, yarn):
    prep, cancelled, lost = steps(edge, "prep", "cancelled", "lost")
    prep.submit(run=f"{until('go')}; {NOTE}")
    prep.submit(run='echo queued >> "$MARKS/ran"', if_active="queue")
    for step in (cancelled, lost):
        step.submit(run=NOTE, after=[prep.name])
    assert cancelled.cancel()[0]["state"] == "cancelled"
    os.kill(lost.stored().read("holder")["process"]["pid"], signal.SIGKILL)
    assert ending(lost.wait()) == ("failed", "lost", None)
    assert (prep.record()["message"], len(yarn.applications(prep.name))) == ("queued behind run 1", 1)
    edge.mark("go")
    assert edge.await_marks("ran", 2) == ["prep", "queued"]
    assert prep.wait()["state"] == "succeeded"
    assert yarn.applications(cancelled.name) == yarn.applications(lost.name) == []


@pytest.mark.slow
def test_a_held_run_waits_out_a_resource_manager_that_is_away(edge, yarn):
    prep, train = steps(edge, "prep", "train")
    prep.submit(run=f"{NOTE}; {until('go')}")
    train.submit(run=NOTE, after=[prep.name])
    edge.await_marks("ran")
    with yarn.without("resourcemanager-1"):
        edge.mark("go")
        eventually(lambda: "ResourceManager does not answer" in train.record()["message"], timeout=200)
        assert train.record()["state"] == "pending"
    assert (train.wait()["state"], edge.marked("ran")) == ("succeeded", ["prep", "train"])


def test_a_detached_pipeline_needs_no_controller(user, yarn):
    prep = {"name": f"{user.name}.prep", "run": f"{HOLD}; {NOTE}"}
    user.jobyard("run", "-d", "-t", "yarn", user.jobs(prep, {"name": "next", "run": NOTE, "after": [prep["name"]]}))
    assert (user.processes(), yarn.applications("next")) == ([], [])
    user.finish()
    eventually(lambda: user.marked("ran") == ["prep", "next"], timeout=200)


@pytest.mark.timeout(900)
def test_the_example_survives_a_controller_killed_during_each_step(user, yarn, tmp_path):
    shutil.copytree(ROOT / "examples/pipeline", user.folder, dirs_exist_ok=True)
    setup = f"""cd {user.marks}
        echo "$JOB_NAME $NODE_RANK" >> ran; until [ -e "$JOB_NAME" ]; do sleep 0.1; done; cd -"""
    (user.home / "site.yml").write_text(json.dumps({"all": {"vars": {"jobyard_setup": setup}}}))
    data = ["--set", f"env.DATA={tmp_path}/data"]
    (user.marks / "ran").touch()
    (tmp_path / "data").mkdir()
    give(tmp_path)
    for shared in (
        user.marks / "ran",
        tmp_path / "data",
    ):  # YARN's containers and Slurm's jobs have different accounts.
        shared.chmod(0o777)
    with slurm_cluster(tmp_path / "slurm") as slurm:
        user.inventories += [slurm.inventory, user.home / "site.yml"]
        for step, marks, in_slurm in (("prepare", 2, 0), ("train", 3, 1)):
            controller = user.start("jobyard", "run", "jobs.yml", *data)
            eventually(lambda marks=marks, own=controller: len(user.marked("ran")) == marks or own.poll(), timeout=400)
            assert controller.poll() is None, controller.communicate()
            user.kill(controller)
            assert len(slurm.jobs("train")) == in_slurm
            (user.marks / step).touch()
        records = user.json("run", "jobs.yml", *data)
        assert [(each["backend"], each["state"], each["run_number"], each["changed"]) for each in records] == [
            ("yarn", "succeeded", 1, False),
            ("slurm", "succeeded", 1, False),
        ]
        assert sorted(user.marked("ran")) == ["prepare 0", "prepare 1", "train 0"]
        assert (len(yarn.applications("prepare")), len(slurm.jobs("train"))) == (1, 1)
        user.jobyard("fetch", "jobs.yml", "-o", "results")
    model = json.loads((user.folder / "results/train/model.json").read_text())
    assert model == pytest.approx({"slope": 3, "intercept": 2, "shards": 2}, abs=0.02)
