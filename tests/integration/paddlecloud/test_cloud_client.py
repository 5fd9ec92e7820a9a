"""What the client is sent, and what becomes of jobs that name the withdrawn client of 2018."""

import json
import subprocess

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob, NoSuchJob, Unavailable
from ansible_collections.jobyard.core.plugins.module_utils._operations import cancel
from support.cluster import ROOT
from support.paddlecloud import KEYS
from support.stored import Reader
from support.target import until

pytest_plugins = ["support.paddlecloud"]

WITHDRAWN = 'paddlecloud.dialect: "old" is withdrawn'
PROXIES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")


def test_a_job_is_followed_and_killed_with_the_calls_of_public_scripts(cloud):
    record = cloud.submit(run=until("never"))
    cloud.service.await_states("running")
    assert cloud.record()["state"] == "running"
    assert cloud.cancel()[0]["state"] == "cancelled"
    assert {" ".join(call) for call in cloud.service.calls("job") if "train" not in call} == {
        f"job list --job-name job-{record['key'][:12]}",
        *(f"job {verb} {record['native_id']}" for verb in ("state", "info", "kill")),
    }


@pytest.mark.parametrize(
    "call", ["state ID --json", "kill ID --json", "info ID --json", "list --json", "list --page", "list --job"]
)
def test_the_stand_in_refuses_any_other(cloud, call):
    reply = subprocess.run([cloud.service.client, "job", *call.split()], capture_output=True, text=True)
    assert (reply.returncode, reply.stdout.splitlines()[0]) == (1, f"error: unknown option '{call.split()[-1]}'")


@pytest.mark.parametrize("name", PROXIES)
def test_the_client_inherits_no_proxy(cloud, monkeypatch, name):
    monkeypatch.setenv(name, "http://proxy.invalid")
    assert cloud.run(run="true")["state"] == "succeeded"


def test_a_proxy_in_env_is_for_the_nodes_and_one_in_jobyard_env_for_the_client_too(cloud):
    record = cloud.run(run="echo $http_proxy", env={"http_proxy": "http://proxy.invalid"})
    assert cloud.service.log(record["native_id"]) == "http://proxy.invalid\n"
    cloud.variables["jobyard_env"] = {"http_proxy": "http://proxy.invalid"}
    with pytest.raises(Unavailable, match=r"nothing was sent: .*ProxyError"):
        cloud.submit(run="true")


@pytest.mark.parametrize("origin", ["job", "inventory"])
def test_the_old_dialect_is_refused(cloud, origin):
    block = {"dialect": "old", "cluster": "c"}
    cloud.defaults |= block if origin == "inventory" else {}
    with pytest.raises(InvalidJob, match=WITHDRAWN):
        cloud.submit(run="true", paddlecloud=block if origin == "job" else {})
    assert cloud.service.calls("job") == []


def test_naming_the_new_dialect_changes_no_job(cloud):
    cloud.run(run="true", paddlecloud={"dialect": "new"})
    assert not cloud.submit(run="true")["changed"]


def make_old(path):
    """Rewrite an intent as release 0.1.0 wrote it for that dialect."""
    intent = json.loads(path.read_text())
    spec = intent["spec"]
    for block in (spec["paddlecloud"], spec["_paddlecloud"]["settings"], intent["site"]["paddlecloud"]):
        block.pop("group", None)
        block |= {"dialect": "old", "cluster": "c"}
    path.write_text(json.dumps(intent))


def test_an_ended_run_of_the_old_dialect_is_read_and_removed_under_its_own_files(tmp_path):
    reader = Reader(ROOT / "tests/compatibility/format-1", tmp_path)
    stored = reader.store / "jobs/paddlecloud-cloud/on-paddlecloud/1/intent.json"
    make_old(stored)
    inventory = tmp_path / "inventory.json"
    inventory.write_text(inventory.read_text().replace('"group": "research"', '"dialect": "old", "cluster": "c"'))
    job = "name: on-paddlecloud\ntarget: cloud\nrun: echo served\npaddlecloud: {dialect: old}\n"
    (reader.folder / "old.yml").write_text(job)

    assert reader.record("status", "old.yml")["state"] == "succeeded"
    assert WITHDRAWN in reader.jobyard("run", "old.yml", exits=2).stderr
    reader.jobyard("remove", "old.yml")
    assert not stored.exists()


@pytest.mark.parametrize("answers", [True, False])
def test_an_active_run_of_the_old_dialect_has_the_services_state_or_none(cloud, monkeypatch, answers):
    monkeypatch.setattr(cancel, "_FORCED_TIMEOUT", 0)
    cloud.submit(run=until("never"), paddlecloud=KEYS)
    cloud.service.await_states("running")
    make_old(cloud.stored().path / "intent.json")
    cloud.defaults["dialect"] = "old"
    unknown_option = {"copies": 0, "stdout": "error: unknown option '--a'", "exit": 1}
    if answers:
        cloud.service.fail(list=unknown_option, state={"stdout": '{"code": 0, "data": {"jobStatus": "queue"}}'})
    else:
        cloud.service.fail(**dict.fromkeys(("list", "state", "kill"), unknown_option))
    assert cloud.record()["state"] == ("pending" if answers else "unknown")
    assert cloud.cancel(force=True)[0]["state"] == "cancelled"
    cloud.remove()
    with pytest.raises(NoSuchJob):
        cloud.record()
