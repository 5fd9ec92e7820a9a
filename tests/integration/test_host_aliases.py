"""One host under two inventory names."""

import json
import os
import sys

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Conflict
from ansible_collections.jobyard.core.plugins.module_utils._operations import aliases, info, submit
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Store
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.loading import from_mapping
from support.target import until
from support.user import HOLD, MARK, User
from support.waiting import eventually

pytest_plugins = ["support.target"]
NOTE = 'echo "$JOB_NAME $V" >> "$MARKS/ran"'


@pytest.fixture
def host(target):
    target.variables["jobyard_home"] = str(target.home())
    return target


def submit_as(target, alias, name="job", **fields):
    spec = from_mapping({"name": name, **fields}, str(target.folder))["spec"]
    gang = {"hosts": [alias], "addresses": ["127.0.0.1"], "node": 0}
    fixed = {"snapshot": None, "secrets": {}, "gang_key": "", "nodes": 1, "again": False, "may_start": True, "floor": 0}
    return target.call(submit.submit, alias, spec=spec, target=alias, gang=gang, **fixed)


def ended(target, alias, name="job"):
    eventually(lambda: target.call(info.one_job, alias, name=name)["record"]["ended_at"])
    return target.call(info.one_job, alias, name=name)["record"]


def test_the_table_holds_across_names(host):
    def job(version, **fields):
        return {"run": f"{NOTE}; {until('go')}", "env": {"V": version}, "resume": True, **fields}

    first = submit_as(host, "a", **job("1"))["record"]
    host.await_marks("ran")
    assert submit_as(host, "b", **job("1"))["record"]["key"] == first["key"]
    with pytest.raises(Conflict, match="is active"):
        submit_as(host, "b", **job("2"))
    submit_as(host, "b", **job("2", if_active="replace"))
    assert ended(host, "a")["message"] == "replaced by run 2"
    host.await_marks("ran", 2)
    submit_as(host, "a", **job("3", if_active="queue"))
    eventually(lambda: host.call(info.one_job, "a")["record"]["message"] == "queued behind run 2")
    submit_as(host, "b", name="next", run=NOTE, after=["job"])
    host.mark("go")
    assert ended(host, "b", "next")["after"] == {"job": 3}
    assert host.marked("ran") == ["job 1", "job 2", "job 3", "next "]
    assert ended(host, "b")["job_dir"] == first["job_dir"]
    assert submit_as(host, "b", **job("3"))["action"] == "done"


def test_of_two_submits_that_miss_each_other_one_gives_way(host, monkeypatch):
    plan, rival = submit._plan, []

    def plan_while_a_rival_submits(*arguments):
        monkeypatch.setattr(submit, "_plan", plan)
        rival.append(submit_as(host, "b", run=until("go"))["record"]["key"])
        plan(*arguments)

    monkeypatch.setattr(submit, "_plan", plan_while_a_rival_submits)
    reply = submit_as(host, "a", run=until("go"))
    assert (reply["action"], [reply["record"]["key"]]) == ("attach", rival)


@pytest.mark.parametrize("key", ["machine", "boot_id"])
def test_machines_that_share_a_store_stay_apart(host, key):
    submit_as(host, "a", run="true")
    ended(host, "a")
    job = Store(str(host.home())).job(host.target_folder("b"), "job")
    (run,) = aliases.runs_under_other_names(host.backend(), job)
    intent = {**run.intent, "submitter": {**run.intent["submitter"], key: "another"}, "format": 1}
    (run.path / "intent.json").write_text(json.dumps(intent))
    assert submit_as(host, "b", run="true")["action"] == "start"


def test_every_command_finds_the_job_under_either_name(tmp_path):
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": {"a": local, "b": local}}}))
    user = User(tmp_path, os.fspath(tmp_path / "hosts.json"))
    file = user.job(run=f"echo hello; {MARK}; {HOLD}")
    user.jobyard("run", "-d", "-t", "a", file)
    assert not user.record("run", "-d", "-t", "b", file)["changed"]
    eventually(lambda: user.marked("ran"))
    assert user.jobyard("logs", "-t", "b", file).stdout == "hello\n"
    assert user.record("cancel", "-t", "b", file)["changed"]
    user.finish()
    assert user.record("retry", "-t", "b", file)["run_number"] == 2
    user.jobyard("remove", "-t", "b", file)
    assert list(user.home.rglob("intent.json")) == []
