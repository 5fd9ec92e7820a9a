"""A cluster as sites run it: Kerberos, HTTPS and encrypted RPC."""

import json

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.wire import tokens
from support.doctor import diagnosis, verdicts
from support.user import HOLD, MARK
from support.waiting import eventually
from support.yarn import yarn_cluster


@pytest.fixture
def yarn(request, tmp_path):
    with yarn_cluster(tmp_path / "yarn", KERBEROS="1", **request.node.get_closest_marker("cluster").kwargs) as cluster:
        yield cluster


def tokens_made_and_kept(yarn):
    log = (yarn.path / "log/namenode.log").read_text()
    made = log.count("Creating password for identifier")
    return made, made - log.count("Token cancellation requested")


@pytest.mark.timeout(600)
@pytest.mark.cluster(EXTRA_CONF="dfs.namenode.delegation.token.max-lifetime=120000")
def test_the_end_of_the_token_is_a_time_limit(user, yarn, tmp_path):
    """The addresses, and that there is Kerberos, come from HADOOP_CONF_DIR."""
    _, kept_before = tokens_made_and_kept(yarn)
    variables = {"jobyard_yarn": {}, "jobyard_timeouts": {"stop": "1s"}}
    site = ["-t", "yarn", "-e", json.dumps(variables)]
    shared = ["-t", "yarn", "-e", json.dumps({**variables, "jobyard_data": str(tmp_path / "data")})]
    plain = user.job("plain.yml", name="plain", run="echo 42 > out; echo begun; sleep 600", outputs=["out"])
    limits = {"time": "1h", "checkpoint": {"before": "10s", "signal": "USR1"}, "retry": {"timeout": 3}}
    run = "trap 'echo saved; exit' USR1; echo $JOB_TIME_SEC; sleep 600 & wait"
    warned = user.job("warned.yml", name="warned", run=run, **limits)
    assert "the job has a time limit at" in " ".join(user.jobyard("run", "-d", plain, *site).stderr.split())

    for record in (user.record("run", warned, *shared, exits=1), user.record("wait", plain, *site, exits=1)):
        assert (record["reason"], record["attempt"], "HDFS token" in record["message"]) == ("timeout", 1, True)
    seconds, last = user.jobyard("logs", warned, *shared).stdout.split()
    assert (0 < int(seconds) < 80, last) == (True, "saved")
    assert user.jobyard("logs", plain, *site).stdout == "begun\n"
    made, _ = tokens_made_and_kept(yarn)
    user.jobyard("fetch", plain, *site, "-o", "results")
    assert (user.folder / "results/plain/out").read_text() == "42\n"
    assert tokens_made_and_kept(yarn)[0] == made + 1
    eventually(lambda: tokens_made_and_kept(yarn)[1] == kept_before)


@pytest.mark.timeout(600)
@pytest.mark.slow
@pytest.mark.cluster
def test_a_job_whose_token_is_cancelled_does_not_run_on_blind(user, yarn):
    site = ["-t", "yarn", "-e", json.dumps({"jobyard_timeouts": {"stop": "1s", "silence": "9s"}})]
    assert verdicts(diagnosis(user, "-t", "yarn", exits=0).values())["submit"] == "ok"
    file = user.job(run=f'cat "$HADOOP_TOKEN_FILE_LOCATION" > "$MARKS/tokens"; {MARK}; {HOLD}', retry={"lost": 1})
    user.jobyard("run", "-d", file, *site)
    eventually(lambda: user.marked("ran"))
    held = tokens.read_credentials((user.marks / "tokens").read_bytes()).values()
    (token,) = [tokens.url_text(each) for each in held if each.kind == "HDFS_DELEGATION_TOKEN"]
    url = f"{yarn.settings['webhdfs']}/webhdfs/v1/?op=CANCELDELEGATIONTOKEN&token={token}"
    yarn.as_user("curl", "--fail", "--negotiate", "--user", ":", "--request", "PUT", url)
    record = user.record("wait", file, *site, exits=1)
    assert (record["reason"], "token" in record["message"].lower(), len(user.marked("ran"))) == ("lost", True, 1)


@pytest.mark.timeout(600)
@pytest.mark.slow
@pytest.mark.cluster(HA="1")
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
