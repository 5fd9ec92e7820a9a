"""Groups that are reordered or limited, and targets that come and go, between a submit and its repeat."""

import signal

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Store
from support.cluster import started
from support.user import User
from support.witness import STUBBORN


@pytest.mark.parametrize("to_the_end", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_reordered_or_limited_group_starts_no_second_run(user, ssh, witness, to_the_end):
    groups = user.inventories[1]
    ssh.groups(groups, some=["node01", "node02", "node03", "node04"])
    user.jobyard("run", user.job(target="some", nodes=2, run=witness.held()), "-d")
    witness.await_starts(2)

    ssh.groups(groups, some=["node04", "node03", "node02", "node01"])
    for limit in ("all", "node03,node02"):
        record = user.record("run", "job.yml", "-d", "--limit", limit)
        assert (record["changed"], record["state"], record["hosts"]) == (False, "running", ["node01", "node02"])
    witness.release()
    record = user.record("run", "job.yml")
    assert (record["changed"], record["state"]) == (False, "succeeded")
    witness.check(starts=2, ends=2)
    if to_the_end:
        assert user.record("run", "job.yml", "--limit", "node03,node02")["changed"] is False
        record = user.record("run", "job.yml", "--again")  # Each rank stays on the host that has its JOB_DIR.
        assert (record["run_number"], record["hosts"]) == (2, ["node01", "node02"])
        witness.check(starts=4, ends=4)


def test_a_run_that_moves_to_other_hosts_meets_nothing_that_a_killed_one_left(user, ssh, witness):
    groups, quick = user.inventories[1], ("-e", '{"jobyard_timeouts": {"stop": "1s"}}')
    ssh.groups(groups, some=["node01", "node02", "node03"])
    user.jobyard("run", user.job(target="some", nodes=2, run=witness.held(before=STUBBORN)), "-d", *quick)
    witness.await_starts(2)
    run = Store(str(ssh.home("node02") / ".jobyard")).job("host-node02", user.name).run(1)
    outer = int(run.read("receipt")["native_id"])
    both = [outer, processes.descendants([outer])[0]]
    processes.send(both, signal.SIGSTOP)
    processes.send(both, signal.SIGKILL)
    assert user.record("wait", user.name, "-t", "node01", exits=1)["reason"] == "lost"
    assert witness.alive() == ["1"]

    ssh.groups(groups, some=["node03", "node02", "node01"])
    assert user.record("run", user.job(target="some", procs=2, run=witness.job()))["hosts"] == ["node03"]
    witness.check(starts=4, ends=2)


@pytest.mark.slow
def test_a_fall_back_target_that_comes_and_goes_leads_to_one_run(tmp_path, witness):
    with started("ssh", tmp_path / "cluster", HOSTS="1") as cluster:
        user = User(tmp_path, cluster.inventory)
        user.environment["ANSIBLE_SSH_ARGS"] = "-o ControlMaster=no"  # A kept connection would outlive the daemon.
        file = user.job(target=["node01", "localhost"], run=witness.held())
        changes = []
        for order in ("[node01, localhost]", "[localhost, node01]"):
            cluster.daemon("stop", "sshd-1")
            assert "node01 is unreachable" in user.json("run", file, "-d", "--set", f"target={order}", exits=4)["error"]
            cluster.daemon("start", "sshd-1")
            record = user.record("run", file, "-d", "--set", f"target={order}")
            changes.append((record["target"], record["changed"]))
        assert changes == [("node01", True), ("node01", False)]
        witness.release()
        assert user.record("wait", file)["state"] == "succeeded"
    witness.check(starts=1, ends=1)
