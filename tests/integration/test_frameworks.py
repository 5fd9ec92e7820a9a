"""torchrun, Lightning, accelerate and the Hugging Face Trainer on plain hosts, which share no JOB_DIR."""

import pytest
from support.training import LAUNCHES, Training, one_training_of, ranks_in

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture
def training(user):
    return Training(user, "pair")


@pytest.mark.slow
@pytest.mark.parametrize("example", ["torchrun", "lightning"])
def test_an_example_is_one_training_that_resumes_exactly_after_its_limit(training, example):
    record = training.assert_resumes_exactly(f"{example}/job.yml")
    assert (record["hosts"], record["attempts"][0]["reason"]) == (["node01", "node02"], "timeout")


@pytest.mark.slow
def test_the_hugging_face_trainer_resumes_exactly_on_one_host(training):
    training.assert_resumes_exactly("transformers/job.yml", "--set=nodes=1", "--set=procs=2", "--set=resources.gpus=0")


def test_the_accelerate_example_is_one_training(training):
    log = training.example("accelerate/job.yml", "--set", "resources.gpus=0")
    assert "[0] 2 ranks begin\n" in log
    assert "[0] y = 3.00x + 2.00\n" in log


@pytest.mark.parametrize(("fields", "size"), LAUNCHES)
def test_all_ranks_meet(training, fields, size):
    assert training.ranks(**fields) == one_training_of(size)


@pytest.mark.slow
def test_torchrun_standalone_on_two_nodes_is_two_trainings_as_it_says(training):
    ranks = training.ranks(nodes=2, run="torchrun --standalone --nproc-per-node 2 plain.py")
    assert ranks == sorted(one_training_of(2) * 2)


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.slow
def test_two_torchruns_on_the_same_hosts_keep_apart(training, nodes):
    # Each worker runs only once those of both jobs have started, so both rendezvous are open together.
    meet = f'echo >> "$MARKS/here"; until [ $(wc -l < "$MARKS/here") = {2 * nodes} ]; do sleep 0.1; done'
    run = ["torchrun", "--no-python", "bash", "-c", f"{meet}; python plain.py"]
    names = [f"{training.user.name}-{letter}" for letter in "ab"]
    files = [training.job(f"{name}.yml", name=name, nodes=nodes, run=run, time="5m") for name in names]
    runs = [training.user.start("jobyard", "run", file) for file in files]
    assert [ranks_in(each.communicate()[0]) for each in runs] == [one_training_of(nodes)] * 2


@pytest.mark.parametrize(
    ("fields", "log"),
    [
        ({}, "none none\n"),
        ({"procs": 1}, "0 none\n"),
        ({"procs": 2, "resources": {"cpus": 6}}, "[0] 0 3\n[1] 1 3\n"),
        ({"procs": 2, "setup": "export OMP_NUM_THREADS=5"}, "[0] 0 5\n[1] 1 5\n"),
    ],
)
def test_local_rank_and_the_share_of_threads(user, fields, log):
    job = user.job(target="node01", run="echo ${LOCAL_RANK-none} ${OMP_NUM_THREADS-none}", **fields)
    assert sorted(user.jobyard("run", job).stdout.splitlines()) == log.splitlines()
