"""A cluster as sites run it: Kerberos, encrypted RPC, and two ResourceManagers of which the first is the standby."""

import json

import pytest
from support.user import HOLD, MARK
from support.waiting import eventually
from support.yarn import yarn_cluster


@pytest.fixture
def yarn(tmp_path):
    with yarn_cluster(tmp_path / "yarn", KERBEROS="1", HA="1") as cluster:
        yield cluster


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_a_job_runs_through_a_failover_and_needs_a_ticket(user, yarn):
    (user.folder / "data").write_text("shipped")
    file = user.job(run=f"{MARK}; {HOLD}; cp data out; echo done", target="yarn", workdir=".", outputs=["out"])

    no_ticket = {"jobyard_env": {**yarn.variables["jobyard_env"], "KRB5CCNAME": f"FILE:{user.home}/none"}}
    assert "Run kinit" in user.json("run", file, "-e", json.dumps(no_ticket), exits=2)["error"]
    assert "yarn.auth to kerberos" in user.json("run", file, "--set", "yarn.auth=simple", exits=2)["error"]

    user.jobyard("run", file, "-d")
    eventually(lambda: user.marked("ran"))
    yarn.daemon("stop", "resourcemanager-2")
    eventually(lambda: user.record("status", file)["message"] == "")
    user.finish()
    assert user.jobyard("logs", "-f", file).stdout == "done\n"
    user.jobyard("fetch", file)
    assert (user.folder / user.name / "out").read_text() == "shipped"
    assert len(user.marked("ran")) == 1
    log = yarn.path / "log/resourcemanager-1.log"
    eventually(lambda: "finalStatus=SUCCEEDED" in log.read_text())
