"""What a job reads, although it is not in the fingerprint."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.pipelines import await_alone, check_pin_and_chdir_are_settled_in_turn, steps
from support.target import ending, until
from support.user import MARK

pytest_plugins = ["support.target"]


def test_pin_and_chdir_are_settled_in_the_turn_of_a_gang_and_of_a_sweep(target):
    check_pin_and_chdir_are_settled_in_turn(target, {"nodes": 2}, {"matrix": {"N": [1, 2]}})


def test_what_a_predecessor_has_not_made_fails_the_job(target):
    train, pinned, placed = steps(target, "train", "pinned", "placed")
    missing = str(target.marks / "missing")
    train.submit(run=until("go"))
    with pytest.raises(InvalidJob, match="the hooks start there"):
        placed.submit(run="true", after=[train.name], chdir=missing, hooks={"before_submit": "true"})
    pinned.submit(run="true", after=[train.name], pin={"MODEL": missing})
    placed.submit(run="true", after=[train.name], chdir=missing)
    target.mark("go")
    for step, words in ((pinned, "pin.MODEL"), (placed, "chdir")):
        record = await_alone(step)
        assert ending(record) == ("failed", "error", None)
        assert record["message"].startswith(f"{words}: {missing} ")


def test_already_succeeded_names_what_the_inventory_has_changed(target):
    target.variables["jobyard_env"] = {"DATA": "january", "SAME": "1"}
    target.run(run="true")
    assert target.lead(run="true")["warning"] == ""
    target.variables |= {"jobyard_env": {"DATA": "february", "SAME": "1"}, "jobyard_setup": "umask 077"}
    reply = target.lead(run="true")
    assert (reply["action"], reply["record"]["changed"]) == ("done", False)
    assert "has changed in jobyard_env (DATA), jobyard_setup." in reply["warning"]


def test_a_changed_environment_is_a_conflict_that_shows_no_value(local_user):
    user = local_user

    def task(seed, noise, **more):
        job = {"name": user.name, "run": MARK, "env": {"MARKS": str(user.marks)}, "secrets": ["TOKEN"], **more}
        environment = {"SEED": seed, "https_proxy": noise, "TOKEN": noise}
        return {"jobyard.core.host_job": job, "environment": environment, "vars": {"TOKEN": "swordfish"}}

    tasks = [task("first-seed", "one"), task("first-seed", "two"), task("next-seed", "two", again=True)]
    said = user.play(
        [{"hosts": "localhost", "gather_facts": False, "tasks": [*tasks, task("last-seed", "two")]}], exits=2
    ).stdout
    assert f"Run 2 of {user.name} is this job under another Ansible environment: SEED differs." in said
    assert len(user.marked("ran")) == 2
    stored = [path.read_text() for path in user.home.rglob("intent.json")]
    assert ["next-seed" in text for text in (said, *stored)] == [False] * 3
