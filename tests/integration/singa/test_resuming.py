"""Where a resume starts, when each host has a disk of its own."""

import os
import subprocess

import pytest
from support.singa import training

ONE_GROUP_OF_TWO = 'cluster {\n  nworkers_per_group: 2\n  workspace: "runs/a"\n}\n'


def folder_on(hosts, host):
    return hosts.singa[host] / "runs/a/checkpoint"


def save(hosts, host, name, text="weights"):
    folder_on(hosts, host).mkdir(parents=True, exist_ok=True)
    (folder_on(hosts, host) / name).write_text(text)
    return folder_on(hosts, host) / name


def starts(hosts, count):
    """The step and the parts that each of the last processes began with."""
    return [(process["step"], process["parts"]) for process in training(hosts.marks)[-count:]]


def one_group_of_two(hosts):
    (hosts.folder / "group.conf").write_text(ONE_GROUP_OF_TWO)
    return {"conf": "group.conf"}


@pytest.mark.parametrize(("first_late", "then_late"), [("n2", "n1"), ("n1", "n2")])
def test_another_host_reaches_zookeeper_first(hosts, first_late, then_late):
    hosts.run(processes=2, env={"LATE": first_late})
    assert not list(folder_on(hosts, first_late).iterdir())
    assert hosts.run(processes=2, env={"LATE": then_late}, resume=True)["state"] == "succeeded"
    assert starts(hosts, 2) == [(100, ["part 0 of step 100"])] * 2
    assert f"resumes from step 100. Its checkpoint is copied from {then_late} to {first_late}." in hosts.log(2)
    assert "Warning" not in hosts.log(2)


def test_the_parts_of_a_checkpoint_are_on_different_hosts(hosts):
    hosts.run(singa=one_group_of_two(hosts))
    hosts.run(singa=one_group_of_two(hosts), resume=True, again=True)
    assert starts(hosts, 2) == [(100, ["part 0 of step 100", "part 1 of step 100"])] * 2


def test_the_newest_wins_and_arrives_whole_however_long(hosts):
    weights = os.urandom(1_300_000).hex()
    save(hosts, "n1", "step900-worker0")
    save(hosts, "n2", "step1000-worker0", weights)
    save(hosts, "n2", "step1000-worker1", "")
    hosts.run(processes=3, resume=True)
    assert starts(hosts, 3) == [(1000, [weights, ""])] * 3
    assert not list(folder_on(hosts, "n3").glob(".*"))


def test_a_host_that_gets_no_process_is_searched_if_no_last_run_is_known(hosts):
    save(hosts, "n1", "step100-worker0", "old")
    save(hosts, "n3", "step300-worker0", "new")
    assert hosts.run(resume=True)["state"] == "succeeded"
    assert starts(hosts, 9) == [(300, ["new"])]


def test_of_one_steps_files_the_last_whole_one_counts(hosts):
    for modified, (host, text) in enumerate([("n1", "old weights"), ("n2", "new weights"), ("n3", "cut")]):
        os.utime(save(hosts, host, "step100-worker0", text), (modified, modified))
    hosts.run(processes=3, resume=True)
    assert starts(hosts, 3) == [(100, ["new weights"])] * 3


def test_only_a_resume_without_any_checkpoint_is_warned_and_once(hosts):
    assert hosts.run(processes=2, resume=True)["state"] == "succeeded"
    assert hosts.log().count("Warning") == 1
    assert (
        "Warning: runs/a/checkpoint has no checkpoint on n1, n2, n3, so SINGA starts from the beginning." in hosts.log()
    )


@pytest.mark.parametrize(
    ("parts", "problem"),
    [
        ({"step200-worker0": "weights"}, "is not whole: no host has step200-worker1"),
        ({"step200-worker0": "", "step200-worker1": ""}, "of step 200, is empty"),
        ({"old-step200.tar": "archive"}, "is not whole: no host has step200-worker0"),
    ],
)
def test_a_checkpoint_that_is_not_whole_is_refused(hosts, parts, problem):
    for name, text in {"step100-worker0": "a", "step100-worker1": "b", **parts}.items():
        save(hosts, "n2", name, text)
    record = hosts.run(singa=one_group_of_two(hosts), resume=True)
    assert (record["state"], record["started_at"]) == ("failed", None)
    assert problem in record["message"] and "delete the files of step 200" in record["message"]


def test_no_process_starts_if_the_copy_fails(hosts):
    save(hosts, "n1", "step100-worker0")
    folder_on(hosts, "n2").parent.mkdir(parents=True)
    folder_on(hosts, "n2").touch()
    record = hosts.run(processes=2, resume=True)
    assert record["message"].startswith(f"on n2, step100-worker0 cannot be copied into {folder_on(hosts, 'n2')}")
    assert (record["state"], record["started_at"]) == ("failed", None)


def test_more_processes_than_before_still_find_the_checkpoint(hosts):
    (hosts.folder / "hostfile").write_text("n2\nn3\nn1\n")
    hosts.run(singa={"hostfile": "hostfile"})
    hosts.run(processes=2, singa={"hostfile": "hostfile"}, resume=True)
    assert starts(hosts, 2) == [(100, ["part 0 of step 100"])] * 2


def test_a_resume_without_a_host_of_the_last_run_is_refused_until_the_user_has_seen_to_it(hosts):
    hosts.run(processes=2, env={"LATE": "n1"})
    for _ in range(2):
        record = hosts.run(resume=True)
        assert (record["state"], record["started_at"]) == ("failed", None)
        assert record["message"].startswith("the newest checkpoint may be on n2")
    save(hosts, "n1", "step100-worker0")
    subprocess.run(record["message"].rpartition(": ")[2], shell=True, check=True)
    assert hosts.run(resume=True)["state"] == "succeeded"
    assert starts(hosts, 1) == [(100, ["weights"])]


def test_on_a_shared_disk_nothing_is_copied_and_no_host_is_missed(hosts):
    hosts.singa = dict.fromkeys(hosts.singa, hosts.singa["n1"])
    hosts.run(processes=3)
    assert hosts.run(processes=2, resume=True)["state"] == "succeeded"
    assert "SINGA resumes from step 100.\n" in hosts.log(2)
