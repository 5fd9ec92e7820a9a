"""GPUs on several hosts: where a job goes, gangs, and sweeps."""

import os
import signal

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.gpus import Gpus
from support.target import until
from support.waiting import eventually

pytest_plugins = ["support.target"]


def test_a_new_job_goes_to_a_host_that_has_room(yard):
    assert [yard.submit(name, count, "all")["hosts"] for name, count in zip("abc", (3, 2, 1), strict=True)] == [
        ["n1"],
        ["n2"],
        ["n1"],
    ]
    assert yard.submit("b", 2, "all")["changed"] is False


def test_the_jobs_of_one_file_are_spread_too(yard):
    records = yard.submit_all(*(yard.job(name, 2, "pair") for name in "abcdef"))
    assert [record["hosts"] for record in records] == [["n1"], ["n1"], ["n2"], ["n2"], ["n1"], ["n2"]]


def test_a_job_follows_the_one_that_it_comes_after(yard):
    yard.submit("other", 4)
    plain = {"target": "pair", "run": "true", "after": ["train"]}
    records = yard.submit_all(yard.job("train", 1, "pair", then=":"), {"name": "a", **plain}, wait=True)
    records += yard.submit_all({"name": "b", **plain}, wait=True)
    assert [(record["state"], record["hosts"]) for record in records] == 3 * [("succeeded", ["n2"])]


def test_a_larger_gang_replaces_a_run_that_is_not_on_the_first_host(yard):
    yard.variables["n3"] = {"jobyard_env": Gpus(yard.target.path / "gpus/n3", 4).variables}
    yard.submit("other", 4)
    assert yard.submit("a", 4, "all")["hosts"] == ["n2"]
    assert yard.submit("a", 4, "all", nodes=2, if_active="replace")["hosts"] == ["n2", "n3"]


@pytest.mark.parametrize(
    ("where", "fields", "cause"),
    [
        ("n3", {}, "asks for 1, but n3 has no nvidia-smi, and so no GPU. Choose another target"),
        ("n1", {"gpus": 5}, "asks for 5, but n1 has 4. "),
        ("all", {"nodes": 3}, "asks for 1, but n3 has no nvidia-smi"),
        ("pair", {"gpus": 8, "matrix": {"A": [1, 2]}}, "asks for 8, but n1 has 4, n2 has 4. "),
        ("n1", {"matrix": {"CUDA_VISIBLE_DEVICES": [0, 1]}}, "jobyard sets CUDA_VISIBLE_DEVICES for each point"),
    ],
)
def test_what_can_never_start_is_refused(yard, where, fields, cause):
    with pytest.raises(InvalidJob, match=cause):
        yard.submit("job", target=where, **fields)
    assert not list(yard.target.path.glob("homes/*/jobs/*/job/1"))


def test_of_a_list_of_targets_the_next_is_tried(yard):
    assert yard.run("a", target=["n3", "n2"])["gpus"] == {"n2": [0]}
    yard.variables["n1"]["jobyard_gpus"] = yard.variables["n2"]["jobyard_gpus"] = [0]
    yard.variables["n3"] = {"jobyard_env": Gpus(yard.target.path / "gpus/n3", 2).variables}
    assert yard.run("b", 2, target=["pair", "n3"])["gpus"] == {"n3": [0, 1]}


def test_a_gang_holds_nothing_until_it_can_have_all(yard):
    yard.submit("a", 3, "n2")
    yard.submit("gang", 2, "pair", nodes=2, then=":")
    yard.until("gang", message="waiting for 2 GPUs on n2 (1 of 4 free; in use by a)")
    yard.submit("b", 4, then=":")
    yard.until("b", message="waiting for 4 GPUs on n1 (4 of 4 free; 1 earlier job waits)")
    yard.finish("a")
    assert yard.wait("gang")["gpus"] == {"n1": [0, 1], "n2": [0, 1]}
    assert yard.wait("b")["state"] == "succeeded"
    assert [name for name, _, _ in yard.starts()] == ["a", "gang", "gang", "b"]


def test_a_gang_gives_back_its_part_if_a_stranger_has_taken_the_rest(yard):
    yard.gpus["n2"].compute_on(0)
    yard.submit("gang", 4, "pair", nodes=2, then=":")
    yard.until("gang", message="waiting for 4 GPUs on n2 (3 of 4 free; in use by process 4711 (python))")
    yard.submit("b")
    yard.until("b", message="waiting for a GPU on n1 (4 of 4 free; 1 earlier job waits)")
    yard.gpus["n2"].compute_on()
    assert yard.wait("gang")["state"] == "succeeded"


def test_gangs_with_different_leaders_do_not_deadlock(yard):
    yard.submit("first", 4, "pair", nodes=2)
    for number in range(4):
        play = yard.play()
        if number % 2:
            play.hosts.reverse()
        (record,) = play.run(yard.job(f"gang{number}", 4, "pair", nodes=2, then=":"), wait=False).records
        assert record["log_host"] == ["n1", "n2"][number % 2]
    yard.finish("first")
    assert [name for name, _, _ in yard.starts(10)[2::2]] == ["gang0", "gang1", "gang2", "gang3"]


def test_a_gang_that_loses_a_host_while_it_waits_is_lost(yard):
    yard.submit("a", 4, "n2")
    yard.submit("job", 1, "pair", nodes=2)
    yard.until("job", message="waiting for a GPU on n2 (0 of 4 free; in use by a)")
    os.kill(yard.target.supervisor("n2")[0], signal.SIGKILL)
    record = yard.wait("job")
    assert (record["reason"], record["message"]) == ("lost", "n2 was lost while the job waited for GPUs")


def test_a_sweep_fills_every_free_gpu_and_takes_those_that_come_free(yard):
    yard.submit("a", 3)
    yard.submit("sweep", 1, "all", matrix={"A": list(range(12))})
    yard.until("sweep", gpus={"n1": [3], "n2": [0, 1, 2, 3]})
    yard.finish("a")
    record = yard.until("sweep", gpus={"n1": [0, 1, 2, 3], "n2": [0, 1, 2, 3]})
    assert [point["gpus"] for point in record["points"]][8:] == 4 * [{}]
    yard.finish("sweep")
    record = yard.wait("sweep")
    used = [("sweep", host, str(index)) for point in record["points"] for host, (index,) in point["gpus"].items()]
    assert (record["state"], sorted(used)) == ("succeeded", sorted(yard.starts()[1:]))


def test_a_sweep_at_its_parallel_leaves_the_rest_to_later_jobs_but_not_its_own(yard):
    yard.submit("sweep", 2, matrix={"A": [1, 2, 3]}, parallel=1, then=until("point$A"))
    yard.starts(1)
    yard.submit_all(yard.job("b", 2), yard.job("c", 2, then=":"))
    yard.starts(2)
    yard.finish("point1", "point2", "point3")
    assert [name for name, _, _ in yard.starts(5)] == ["sweep", "b", "sweep", "sweep", "c"]


def test_a_sweeps_points_may_be_gangs(yard):
    record = yard.run("sweep", 2, "pair", nodes=2, matrix={"A": [1, 2, 3, 4]})
    assert (record["state"], len(yard.starts())) == ("succeeded", 8)
    assert all(point["gpus"].keys() == {"n1", "n2"} for point in record["points"])


def test_a_sweep_with_cpus_fills_the_cores(yard):
    cores = len(os.sched_getaffinity(0))
    run = f'echo $OMP_NUM_THREADS >> "$MARKS/ran"; {until("finish")}'
    job = {"name": "sweep", "target": "pair", "run": run, "resources": {"cpus": 1}}
    yard.submit_all({**job, "matrix": {"A": list(range(2 * cores + 1))}})
    eventually(lambda: yard.record("sweep")["counts"]["running"] == 2 * cores)
    assert yard.target.await_marks("ran", 2 * cores) == 2 * cores * ["1"]
    assert not yard.target.stored().job.store.job("host-n1", "sweep").run(1).one_task(2 * cores).attempts()
    yard.finish("finish")
    assert yard.wait("sweep")["state"] == "succeeded"


def test_submits_that_see_different_room_meet_on_one_host(yard):
    """The first runs its whole course after the second has looked for the job, and before that asks for room."""
    play, job = yard.play(), yard.job("a", 4, "pair")
    request = play.request

    def delayed(message, *arguments):
        if (message["operation"], message["host"]) == ("gpus_for_job", "n1"):
            yard.submit_all(job)
        return request(message, *arguments)

    play.request = delayed
    (record,) = play.run(job, wait=False).records
    assert (record["hosts"], record["changed"]) == (["n1"], False)


def test_a_successor_goes_to_the_first_host_of_a_gang(yard):
    yard.submit("other", 2, "n2")
    train = yard.job("train", 1, "pair", nodes=2, then=":")
    records = yard.submit_all(train, yard.job("eval", 1, "pair", after=["train"], then=":"))
    assert [record["hosts"] for record in records] == [["n1", "n2"], ["n1"]]


def test_a_gang_that_follows_its_predecessor_keeps_its_leader(yard):
    yard.run("first", 1, "n2")
    for _ in range(2):
        assert yard.run("gang", 0, "pair", nodes=2, after=["first"], then="false")["hosts"] == ["n2", "n1"]


def test_a_step_without_gpus_goes_where_its_successor_has_room(yard):
    yard.submit("other", 4)
    records = yard.submit_all(yard.job("prepare", 0, "pair"), yard.job("train", 2, "pair", after=["prepare"]))
    assert [record["hosts"] for record in records] == [["n2"], ["n2"]]


@pytest.mark.parametrize("fields", [{"nodes": 2}, {"matrix": {"A": [1, 2]}}])
def test_a_later_job_of_the_file_does_not_overtake_on_another_host(yard, fields):
    yard.submit_all(yard.job("a", 4, "pair", **fields), yard.job("b", 4, "n2"))
    yard.until("b", message="waiting for 4 GPUs on n2 (0 of 4 free; in use by a)")


def test_a_job_that_has_outgrown_its_host_moves_only_on_request(yard):
    yard.variables["n1"]["jobyard_gpus"] = [0]
    assert yard.run("a", 1, "pair", then="false")["hosts"] == ["n1"]
    larger = yard.job("a", 2, "pair", then="false")
    with pytest.raises(InvalidJob, match=r"n1 has 1 of its 4 .* add --again"):
        yard.submit_all(larger)
    (record,) = yard.submit_all(larger, again=True)
    assert (record["hosts"], record["run_number"]) == (["n2"], 2)


def test_a_gang_that_needs_a_machines_gpus_twice_is_refused(yard):
    yard.variables["n2"] = yard.variables["n1"]
    with pytest.raises(InvalidJob, match="n1 and n2 are one machine, which has 4 for both"):
        yard.submit("a", 3, "pair", nodes=2)
    assert sorted(yard.run("b", 2, "pair", nodes=2)["gpus"].values()) == [[0, 1], [2, 3]]
