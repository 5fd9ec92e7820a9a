"""torchrun, Lightning, accelerate and the Hugging Face Trainer on Slurm."""

import contextlib
import re
import threading

import pytest
from support.training import LAUNCHES, Training, one_training_of
from support.waiting import eventually

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture
def training(user):
    return Training(user, "slurm")


@contextlib.contextmanager
def hurrying(slurm, name):
    """Spare each requeue its two minutes in the queue."""
    has_ended, hurried = threading.Event(), set()

    def watch():
        while not has_ended.wait(1):
            for job_id in slurm.live(name):
                shown = slurm.shown(job_id)
                if (
                    shown["JobState"] == "PENDING"
                    and shown["Restarts"] != "0"
                    and (job_id, shown["Restarts"]) not in hurried
                ):
                    slurm.hurry(job_id)
                    hurried.add((job_id, shown["Restarts"]))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


@pytest.mark.parametrize(
    "example", ["torchrun", *(pytest.param(each, marks=pytest.mark.slow) for each in ("lightning", "transformers"))]
)
def test_an_example_is_one_training_that_resumes_exactly_after_its_limit(training, example):
    record = training.assert_resumes_exactly(f"{example}/job.yml", "--set=resources.gpus=0")
    assert (record["hosts"], record["attempts"][0]["reason"]) == (["n1", "n2"], "timeout")


def test_the_lightning_example_resumes_exactly_after_its_own_requeue(training, slurm):
    with hurrying(slurm, training.user.name):
        record = training.assert_resumes_exactly("lightning/requeue.yml")
    (job_id,) = slurm.jobs(training.user.name)
    assert int(slurm.shown(job_id)["Restarts"]) == len(record["attempts"]) - 1 > 0


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.slow
def test_lightning_without_any_callback_requeues_itself_at_slurms_signal(training, slurm, nodes):
    user = training.user
    env = {"DEVICES": "1", "HOLD_AT": "3"}
    job = training.job(run="python with_lightning.py", framework="lightning", nodes=nodes, procs=1, env=env)
    with hurrying(slurm, user.name):
        run = user.start("jobyard", "run", job)
        eventually(lambda: len(user.marked("holding")) == nodes, timeout=600)
        (job_id,) = slurm.jobs(user.name)
        slurm.as_user("scancel", "--signal=USR1", *(["--batch"] if nodes == 1 else []), job_id)
        log, remarks = run.communicate()
    assert run.returncode == 0, log + remarks
    assert re.findall(rf"of {nodes} begins at step (\d+)", log) == ["0"] * nodes + ["3"] * nodes
    assert slurm.shown(job_id)["Restarts"] == "1"


def test_the_accelerate_example_is_one_training(training):
    log = training.example("accelerate/job.yml", "--set=resources.gpus=0")
    assert "[0] 2 ranks begin\n" in log
    assert "[0] y = 3.00x + 2.00\n" in log


def test_lightning_takes_two_procs_in_one_task_for_two_ranks(training):
    assert training.ranks(run="python with_lightning.py", procs=2, slurm={"ntasks": 1}) == one_training_of(2)


@pytest.mark.parametrize(("fields", "size"), LAUNCHES)
@pytest.mark.slow
def test_all_ranks_meet(training, fields, size):
    assert training.ranks(**fields) == one_training_of(size)


def test_ranks_share_the_threads_of_their_nodes_cpus(user):
    job = user.job(target="slurm", nodes=2, procs=2, resources={"cpus": 6}, run="echo $OMP_NUM_THREADS")
    assert sorted(user.jobyard("run", job).stdout.splitlines()) == [f"[{rank}] 3" for rank in range(4)]
