"""`if_active: replace` on hosts: a job that would be refused cancels nothing."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.target import until
from support.user import HOLD

pytest_plugins = ["support.target"]


def test_a_python_that_does_not_start(target):
    target.submit(run=until("never"))
    target.variables["jobyard_python"] = "/no/such/python"
    with pytest.raises(InvalidJob, match="Check jobyard_python"):
        target.submit(run="true", if_active="replace")
    assert not target.stored().is_cancelled()


@pytest.mark.parametrize("field", ["run", "setup"])
def test_a_script_that_bash_cannot_read(target, field):
    target.submit(run=until("never"))
    with pytest.raises(InvalidJob, match=f"{field}: bash: line 1: unexpected EOF"):
        target.submit(**{"run": "true", field: 'echo "unclosed'}, if_active="replace")
    assert not target.stored().is_cancelled()
    assert target.run(run="shopt -s extglob\necho !(a)", if_active="replace")["state"] == "succeeded"


def test_a_member_that_could_not_join(user):
    job = {"run": HOLD, "target": "pair", "nodes": 2, "if_active": "replace"}
    user.jobyard("run", "-d", user.job(**job))
    (user.folder / "broken.yml").write_text("all: {hosts: {node02: {jobyard_python: /no/such/python}}}")
    said = user.jobyard("run", user.job(**job | {"run": "true"}), "-i", "broken.yml", exits=2).stderr
    task = {"jobyard.core.host_job": {**job, "name": user.name, "run": "true"}}
    played = user.play([{"hosts": "pair", "gather_facts": False, "tasks": [task]}], "-i", "broken.yml", exits=2).stdout
    assert ["On node02, /no/such/python cannot be started" in each for each in (said, played)] == [True, True]
    assert user.record("status", "job.yml")["state"] == "running"
    assert user.record("run", "job.yml")["run_number"] > 1
