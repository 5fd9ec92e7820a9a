import stat
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import states
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import (
    Conflict,
    InvalidJob,
    NoSuchJob,
)
from ansible_collections.jobyard.core.plugins.module_utils._operations.cancel import cancel_runs
from support.target import until
from support.waiting import eventually

pytest_plugins = ["support.target"]

SECRET = {"secrets": ["TOKEN"], "secret_values": {"TOKEN": "hunter2-xyz"}}


def held(label="job"):
    """A job that notes its start and its end, and ends when the test lets it."""
    return f'echo {label} >> "$MARKS/ran"; {until("finish")}; echo "{label} ended" >> "$MARKS/ran"'


def files_with_the_secret(target):
    return [path for path in target.path.rglob("*") if path.is_file() and b"hunter2-xyz" in path.read_bytes()]


def test_a_repeat_attaches_and_then_does_nothing_until_again(target):
    changes = [target.submit(run=held())["changed"], target.submit(run=held())["changed"]]
    target.mark("finish")
    target.wait()
    assert [*changes, target.submit(run=held())["changed"]] == [True, False, False]
    assert target.marked("ran") == ["job", "job ended"]
    assert target.run(run=held(), again=True)["run_number"] == 2


def test_a_conflict_shows_the_difference(target):
    target.submit(run=held(), env={"LR": "1e-4", "SEED": "1"})
    with pytest.raises(Conflict) as raised:
        target.submit(run=held(), env={"LR": "3e-4", "SEED": "1"})
    assert str(raised.value).splitlines()[1:-1] == ['  - env.LR: "1e-4"', '  + env.LR: "3e-4"']


def test_a_check_writes_nothing(target):
    record = target.submit(run="true", check=True)
    assert (record["changed"], record["message"]) == (True, "would start run 1")
    assert not target.home().exists()


def test_a_queued_run_keeps_waiting_when_the_one_before_it_is_cancelled(target):
    for label in "abc":
        target.submit(run=held(label), if_active="queue")
    eventually(lambda: target.record(3)["message"] == "queued behind run 2")
    cancel_runs(target.backend(), [target.stored(2)], states.cancelled())
    eventually(lambda: target.record(3)["message"] == "queued behind run 1")
    target.mark("finish")
    assert target.wait(3)["state"] == "succeeded"
    assert target.marked("ran") == ["a", "a ended", "c", "c ended"]


def test_gangs_queue_too(target):
    for label in "ab":
        target.submit(nodes=2, run=held(label), if_active="queue")
    target.await_marks("ran", 2)
    target.mark("finish")
    assert target.wait(2)["state"] == "succeeded"
    assert [line[0] for line in target.marked("ran")] == list("aaaabbbb")


def test_cancel_ends_every_active_run_and_starts_none(target):
    for label in "ab":
        target.submit(run=held(label), if_active="queue")
    target.await_marks("ran")
    assert [(record["run_number"], record["state"]) for record in target.cancel()] == [
        (1, "cancelled"),
        (2, "cancelled"),
    ]
    eventually(lambda: not target.processes())
    assert target.marked("ran") == ["a"]


@pytest.mark.parametrize("nodes", [1, 2])
def test_replace_waits_until_the_old_run_is_gone(target, nodes):
    target.submit(nodes=nodes, run='trap "" TERM; echo $$ >> "$MARKS/old"; sleep 600')
    target.await_marks("old", nodes)
    run = 'for pid in $(<"$MARKS/old"); do [ ! -e /proc/$pid ]; done'
    assert target.run(nodes=nodes, if_active="replace", run=run)["state"] == "succeeded"
    assert (target.record(1)["state"], target.record(1)["message"]) == ("cancelled", "replaced by run 2")


def test_a_replacement_that_its_hook_refuses_leaves_the_old_run(target):
    target.submit(run=held())
    with pytest.raises(InvalidJob, match="before_submit"):
        target.submit(run="true", if_active="replace", hooks={"before_submit": "false"})
    target.mark("finish")
    record = target.wait()
    assert (record["run_number"], record["state"]) == (1, "succeeded")


def test_remove_refuses_an_active_job(target):
    target.submit(run=held())
    with pytest.raises(Conflict, match="Cancel it first"):
        target.remove(purge=True)
    target.mark("finish")
    assert target.wait()["state"] == "succeeded"


def test_remove_keeps_job_dir_unless_it_purges_and_never_frees_a_run_number(target):
    (target.folder / "code").touch()
    job = {"workdir": ".", "run": 'echo >> steps; ln -sfn "$MARKS" outside'}
    steps = Path(target.run(**job)["job_dir"], "steps")
    target.remove()
    with pytest.raises(NoSuchJob):
        target.record()
    assert list((target.home() / "snapshots").iterdir()) == []

    assert target.run(**job)["run_number"] == 2
    assert steps.read_text() == "\n\n"
    other = Path(target.run(run="true")["job_dir"])
    target.mark("kept")
    target.remove(purge=True)
    assert (steps.parent.exists(), other.exists(), (target.marks / "kept").exists()) == (False, False, True)
    assert target.run(**job)["run_number"] == 4


@pytest.mark.parametrize("end", ["finish", "cancel"])
def test_a_secret_is_in_one_private_file_per_host_until_the_run_ends(target, end):
    target.submit(**SECRET, nodes=2, setup='echo "$TOKEN"', run=f'echo "${{#TOKEN}} $TOKEN"; {held()}')
    target.await_marks("ran", 2)
    holders = sorted(files_with_the_secret(target))
    assert holders == [target.stored(host=host).path / "secrets.json" for host in ("n1", "n2")]
    assert [stat.S_IMODE(path.stat().st_mode) for path in holders] == [0o600, 0o600]

    target.cancel() if end == "cancel" else target.mark("finish")
    eventually(lambda: not target.processes())
    assert target.output("1") == b"11 ********\n"
    assert files_with_the_secret(target) == []
    assert list(target.path.rglob("gang-key-*")) == []


@pytest.mark.parametrize("exists", [False, True])
def test_the_store_is_private_even_in_a_folder_that_is_not(target, exists):
    if exists:
        target.home().mkdir(parents=True)
        target.home().chmod(0o755)
    target.run(run="true")
    folders = [path for path in target.home().iterdir() if path.is_dir()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in folders} == {0o700}
    assert stat.S_IMODE(target.home().stat().st_mode) == (0o755 if exists else 0o700)
