"""The whole path: the command or a playbook, a real sshd, a real ZooKeeper, and the stand-in for the binary."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from support.cluster import ROOT, needs_isolation
from support.singa import install, make_exit, training, write_conf
from support.waiting import eventually, is_running

ADDRESSES = {"node01": "127.0.0.2", "node02": "127.0.0.3", "node03": "127.0.0.4"}


def add_variables(user, **variables):
    site = user.home / "site.yml"
    site.write_text(json.dumps({"all": {"vars": variables}}))
    user.inventories.append(site)


@pytest.fixture
def trainer(user, ssh, zookeeper, tmp_path):
    """A user with a group `singa` of three hosts, each with its own SINGA and a store that no job has used."""
    ssh.groups(user.inventories[1], singa=ADDRESSES)
    for host in ADDRESSES:
        install(tmp_path / host, zookeeper)
    add_variables(
        user,
        jobyard_home=str(tmp_path / "{{ inventory_hostname }}/store"),
        jobyard_singa={"home": str(tmp_path / "{{ inventory_hostname }}")},
        jobyard_env={"MARKS": str(user.marks)},
        jobyard_timeouts={"stop": "1s"},
    )
    return user


def test_the_example_starts_seven_together_and_one_death_ends_them_all(trainer, tmp_path):
    shutil.copytree(ROOT / "examples/singa", trainer.folder, dirs_exist_ok=True)
    trainer.jobyard("run", "job.yml", "-d", "--set", "env.HOLD=1", "--set", "retry.error=0")
    seen = sorted(training(trainer.marks, 7), key=lambda process: process["RANK"])
    assert Counter(process["TEST_HOST"] for process in seen) == {"node01": 3, "node02": 2, "node03": 2}
    assert [process["LOCAL_WORLD_SIZE"] + process["WORLD_SIZE"] for process in seen] == ["37"] * 3 + ["27"] * 4
    assert all(process["argv"][-1] == ADDRESSES[process["TEST_HOST"]] for process in seen)
    births = [process["born"] for process in seen]
    assert max(births) - min(births) < 3  # SINGA lets a process join that is so late.

    (info,) = eventually(lambda: list(tmp_path.glob("node01/log/job-info/job-*")))
    assert (info / "job.hosts").read_text().splitlines() == [*ADDRESSES.values(), *ADDRESSES.values(), "127.0.0.2"]
    pids = [f"{ADDRESSES[process['TEST_HOST']]}|{process['pid']}" for process in seen]
    assert (info / "job.pids").read_text().splitlines() == pids
    assert f"node03 pid {seen[6]['pid']}" in trainer.jobyard("status", "mnist", "-t", "singa").stdout

    make_exit(trainer.marks, seen[4], 7)
    record = trainer.record("wait", "job.yml", exits=1)
    assert (record["exit_code"], record["message"]) == (7, "rank 4 on node02 exited with 7")
    assert not any(is_running(process["pid"]) for process in seen)

    trainer.finish()
    log = trainer.jobyard("retry", "job.yml").stdout
    assert sorted(re.findall(r"^\[(\d)\] proc #\d starts at step 100$", log, re.MULTILINE)) == list("0123456")
    assert Counter(process["TEST_HOST"] for process in training(trainer.marks)[7:])["node01"] == 3


@pytest.mark.slow
def test_consecutive_jobs_rotate_over_the_hosts(trainer):
    assigned = []
    for name, processes in [("a", 1), ("b", 1), ("a", 2), ("c", 4)]:
        singa = {"conf": write_conf(trainer.folder, processes)}
        record = trainer.record("run", trainer.job(name=name, target="singa", singa=singa))
        assigned.append(Path(record["singa"]["job_info"], "job.hosts").read_text().split())
    one, two, three = ADDRESSES.values()
    assert assigned == [[one], [two], [three, one], [two, three, one, two]]
    listed = [(record["name"], record["run_number"]) for record in trainer.json("list", "-t", "singa")]
    assert listed == [("a", 2), ("b", 1), ("c", 1)]


@pytest.mark.slow
def test_a_host_file_alone_chooses_the_hosts_and_only_the_last_run_is_fetched(trainer, tmp_path):
    (trainer.folder / "hostfile").write_bytes(b"\xef\xbb\xbfnode02 slots=8\r\n  # node01\r\n\r\n\tnode03\r\n")
    singa = {"conf": write_conf(trainer.folder, 1), "hostfile": "hostfile"}
    job = trainer.job(singa=singa, setup="touch ran-on-$TEST_HOST", outputs=["ran-on-*"])
    assert trainer.record("run", job)["hosts"] == ["node02"]
    assert trainer.record("run", job, "--again")["hosts"] == ["node03"]
    trainer.jobyard("fetch", job)
    assert [path.name for path in (trainer.folder / trainer.name).glob("ran-*")] == ["ran-on-node03"]


@pytest.mark.slow
def test_the_module_attaches_wherever_the_cursor_is_and_a_cancel_ends_one_job(trainer):
    job = {"singa": {"conf": write_conf(trainer.folder, 2)}, "env": {"HOLD": "1"}, "wait": False}
    tasks = [{"jobyard.core.singa_job": {"name": name, **job}} for name in ("a", "b", "a")]
    tasks[-1] |= {"register": "again", "failed_when": "again.changed or again.job.hosts != ['node01', 'node02']"}
    trainer.play([{"hosts": "singa", "gather_facts": False, "tasks": tasks}], ANSIBLE_FORKS="1")
    pids = {process["pid"] for process in training(trainer.marks, 4)}

    record = trainer.record("cancel", "b", "-t", "singa")
    assert (record["state"], record["hosts"]) == ("cancelled", ["node01", "node03"])
    cancelled = {process["pid"] for process in record["singa"]["processes"]}
    assert len(cancelled) == 2 and set(filter(is_running, pids)) == pids - cancelled
    trainer.finish()
    eventually(lambda: not any(map(is_running, pids)))
    assert len(training(trainer.marks)) == 4


def test_a_bad_conf_exits_with_2_and_names_the_key(local_user):
    (local_user.folder / "job.conf").write_text("cluster {\n  nworker_group: 2\n}\n")
    error = local_user.json("run", local_user.job(singa={"conf": "job.conf"}), exits=2)["error"]
    assert 'job.conf:2: cluster.nworker_group: unknown key. Did you mean "nworker_groups"?' in error


@pytest.mark.slow
def test_the_mpi_example_starts_mpiexec_once_over_its_hosts(user, ssh):
    needs_isolation()
    if not shutil.which("mpicc.mpich"):
        pytest.skip("no MPICH: run tests/clusters/install as root")
    shutil.copytree(ROOT / "examples/mpi", user.folder, dirs_exist_ok=True)
    ssh.groups(user.inventories[1], mpi=["node02", "node03"])
    # Each login by mpiexec leaves the address that it went to.
    launcher = user.home / "ssh"
    launcher.write_text(f'#!/bin/sh\necho "$2" >> {user.marks}/logins\nexec ssh -F {ssh.path}/ssh_config "$@"\n')
    launcher.chmod(0o755)
    add_variables(user, jobyard_env={"HYDRA_LAUNCHER": "ssh", "HYDRA_LAUNCHER_EXEC": str(launcher)})
    output = user.call("ansible-playbook", "play.yml", "-e", f"mpi_hostfile={user.home}/hosts").stdout
    assert re.findall(r"\d+ ranks make pi \S+", output) == ["4 ranks make pi 3.14159265"]
    assert sorted(user.marked("logins")) == ["127.0.0.3", "127.0.0.4"]
