"""Disk use stays bounded: what is shared is stored once, and what is old goes unless something needs it."""

import json
import os
import threading
import time
from datetime import timedelta
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Conflict, NoSuchJob
from ansible_collections.jobyard.core.plugins.module_utils._machine import disk
from ansible_collections.jobyard.core.plugins.module_utils._operations import leftovers, payload, removal
from ansible_collections.jobyard.core.plugins.module_utils._store import files, removing
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Run, Store
from jobyard import runner
from support.target import until
from support.user import HOLD
from support.waiting import eventually

pytest_plugins = ["support.target"]
DAY = 86400


def prune(target, names=None, purge=False, check=False):
    """Of what ended over 30 days ago. Returns the rows by name."""
    reply = target.call(removal.prune, names=names, older_than=30 * DAY, purge=purge, check=check)
    return {row["name"]: row for row in reply["disk"]}


def removed(rows):
    return {name: row["removed_runs"] for name, row in rows.items() if row["removed_runs"]}


def age(folder, days=31):
    """Make all under a folder look as if it had happened long ago."""
    then = time.time() - days * DAY
    for path in folder.rglob("outcome.json"):
        files.replace(
            path, files.read(path, dict) | {"ended_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(then))}
        )
    for path in (folder, *folder.rglob("*")):
        os.utime(path, (then, then), follow_symlinks=False)


def run_as(target, name, **fields):
    target.name = name
    return target.run(**{"run": "true", **fields})


def snapshots(target):
    return os.listdir(target.home() / "snapshots")


def once_before(monkeypatch, holder, name, action):
    """Let something happen just before the first call of a function. Returns a list that shows whether it has."""
    real, fired = getattr(holder, name), []

    def interrupted(*arguments, **options):
        if not fired:
            fired.append(True)
            action()
        return real(*arguments, **options)

    monkeypatch.setattr(holder, name, interrupted)
    return fired


def test_a_snapshot_is_stored_once_and_goes_with_its_last_run(target):
    (target.folder / "data").write_bytes(os.urandom(300_000))
    for name, again in (("a", False), ("a", True), ("b", False)):
        run_as(target, name, workdir=".", again=again)
    assert len(snapshots(target)) == 1
    age(target.home() / "jobs/host-n1/a")
    rows = prune(target)
    assert (removed(rows), rows[None]["freed_bytes"], len(snapshots(target))) == ({"a": [1, 2]}, 0, 1)
    assert rows["b"]["freed_bytes"] == 0 and rows["b"]["kept_bytes"] < 300_000 and rows[None]["kept_bytes"] > 600_000

    age(target.home() / "jobs")
    planned = prune(target, check=True)
    assert len(snapshots(target)) == 1 and target.record()["state"] == "succeeded"
    assert prune(target) == planned
    assert 300_000 < planned[None]["freed_bytes"] < 400_000 and snapshots(target) == []


def test_old_runs_go_but_not_an_active_one_and_a_forgotten_job_runs_again_under_a_new_number(target):
    job = {"run": f'echo >> "$MARKS/ran"; [ ! -e "$MARKS/hold" ] || {{ {until("finish")}; }}'}
    target.run(**job)
    target.mark("hold")
    target.submit(**job, again=True)
    target.await_marks("ran", 2)
    age(target.home())
    assert removed(prune(target, purge=True)) == {"job": [1]}
    assert Path(target.record()["job_dir"]).is_dir()
    target.mark("finish")
    assert target.wait()["state"] == "succeeded"
    assert removed(prune(target)) == {} and not target.submit(**job)["changed"]

    age(target.home())
    assert removed(prune(target)) == {"job": [2]}
    with pytest.raises(NoSuchJob):
        target.record()
    assert target.run(**job)["run_number"] == 3 and len(target.marked("ran")) == 3


def test_a_run_stays_while_a_successor_does_and_so_do_the_runs_after_it(target):
    run_as(target, "prep", run="true 1")
    run_as(target, "prep", run="true 2")
    run_as(target, "train", after=["prep"])
    run_as(target, "prep", run="exit 1")
    age(target.home() / "jobs")
    run_as(target, "score", after=["train"])
    assert removed(prune(target)) == {"prep": [1]}
    age(target.home() / "jobs")
    assert removed(prune(target, names=["prep", "train"])) == {}
    assert removed(prune(target)) == {"prep": [2, 3], "train": [1], "score": [1]}


def test_a_sweep_keeps_the_runs_whose_points_it_has_taken_over(target):
    target.pool = 1
    target.run(run="true other code", matrix={"N": [1]})
    target.run(run="echo $N", matrix={"N": [1]})
    age(target.home())
    target.run(run="echo $N", matrix={"N": [1, 2]})
    assert removed(prune(target, purge=True)) == {"job": [1]}
    points = target.record()["points"]
    assert [(point["run_number"], point["state"]) for point in points] == [(2, "succeeded"), (3, "succeeded")]
    assert all(Path(point["job_dir"]).is_dir() for point in points)


def test_a_purge_takes_the_job_dirs_that_are_idle_also_of_runs_that_went_earlier(target):
    idle, touched = (Path(target.run(run=f'ln -s "$MARKS" link-{n}')["job_dir"]) for n in (1, 2))
    target.mark("outside")
    age(target.home())
    assert prune(target)["job"]["kept_bytes"] > 0 and idle.exists()
    (touched / "notes").touch()
    assert prune(target, purge=True)["job"]["freed_bytes"] > 0
    assert (idle.exists(), touched.exists()) == (False, True)
    age(touched)
    prune(target, purge=True)
    assert not touched.parent.exists() and (target.marks / "outside").exists()
    assert list(prune(target)) == [None]


def test_a_damaged_record_keeps_all_that_it_may_need(target):
    (target.folder / "code").touch()
    target.run(run="true", workdir=".")
    target.run(run="true 2")
    age(target.home())
    (target.stored(2).path / "intent.json").write_text("{")
    rows = prune(target, purge=True)
    assert [row["freed_bytes"] for row in rows.values()] == [0, 0]


def test_a_runtime_goes_only_when_it_is_unused_and_has_long_been_idle(target):
    target.run(run="true")
    folder = target.home() / "runtime"
    in_use = set(os.listdir(folder))
    (folder / f"{'0' * 16}-cpython-38.pyz").write_text("code")
    age(folder, days=8)
    recent = f"{'1' * 16}-cpython-38.pyz"
    (folder / recent).write_text("code")
    assert prune(target)[None]["freed_bytes"] > 0
    assert set(os.listdir(folder)) == {*in_use, recent}


def test_a_removal_leaves_the_users_own_files_in_a_store_that_is_also_their_folder(target):
    target.run(run="true")
    names = "snapshots/final.tar.gz", "snapshots/epoch10/model", f"snapshots/{'a' * 32}/model", "runtime/tool.pyz"
    own = [target.home() / name for name in names]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    age(target.home())
    target.remove(purge=True)
    assert all(path.exists() for path in own)


def test_a_purge_knows_an_active_runs_job_dir_by_another_path(target, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    target.variables["jobyard_data"] = str(tmp_path / "link")
    job_dir = Path(target.submit(run=f'echo >> "$MARKS/ran"; {until("finish")}')["job_dir"])
    target.await_marks("ran")
    age(tmp_path / "real")
    target.variables["jobyard_data"] = str(tmp_path / "real")
    assert prune(target, purge=True)["job"]["freed_bytes"] == 0 and job_dir.exists()


def test_a_purge_that_is_cut_short_leaves_no_success_without_its_outputs(target, monkeypatch):
    job = {"run": "echo weights > model"}
    model = Path(target.run(**job)["job_dir"], "model")

    def delete_half(path, real=disk.delete):
        had_model = (path / "model").exists()
        real(path / "model" if had_model else path)
        if had_model:
            raise OSError("busy")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="busy"):
        patch.setattr(disk, "delete", delete_half)
        target.remove(purge=True)
    assert target.run(**job)["run_number"] == 2 and model.exists()
    target.remove(purge=True)
    assert not model.parents[1].exists()


@pytest.mark.parametrize("shared", ["jobyard_home", "jobyard_data"])
def test_a_refused_purge_takes_nothing_from_any_host(user, tmp_path, shared):
    where = ("-e", f"{shared}={tmp_path}/shared")
    user.jobyard("run", user.job(target="pair", nodes=2, resume=True, run="touch checkpoint"), *where)
    file = user.job(target="pair", resume=True, run=HOLD)
    checkpoint = Path(user.record("run", "-d", file, *where)["job_dir"], "checkpoint")
    assert "Cancel it first" in user.jobyard("remove", file, "--purge", *where, exits=3).stderr
    assert checkpoint.exists()
    user.jobyard("cancel", file, *where)
    user.jobyard("remove", file, "--purge", *where)
    assert not checkpoint.parent.exists()


@pytest.mark.parametrize("has_archive", [True, False])
def test_a_submit_whose_snapshot_is_pruned_before_its_intent_is_published_brings_it_again(
    target, monkeypatch, has_archive
):
    (target.folder / "code").write_text("shipped")

    def lose_it():
        assert prune(target)[None]["freed_bytes"] > 0
        if not has_archive:  # As for a large one, which is sent only when the target asks for it.
            once_before(monkeypatch, payload, "_assemble", lambda: payload._assemble(None, None, None))

    fired = once_before(monkeypatch, Run, "publish", lose_it)
    if not has_archive:
        with pytest.raises(payload.SnapshotNeeded):
            target.submit(run="cat code", workdir=".")
    record = target.run(run="cat code", workdir=".")
    assert fired and target.output(number=record["run_number"]) == b"shipped"


@pytest.mark.parametrize("moment", [(leftovers, "_delete_unless_touched"), (Path, "rename")], ids=["early", "late"])
def test_a_snapshot_that_a_submit_takes_up_during_a_prune_stays(target, monkeypatch, moment):
    (target.folder / "code").touch()
    target.run(run="true", workdir=".")
    (target.stored().path / "intent.json").unlink()
    fired = once_before(monkeypatch, *moment, lambda: run_as(target, "other", workdir="."))
    assert leftovers.clear(Store(str(target.home())), [], is_check=False)["freed_bytes"] == 0
    assert fired and len(snapshots(target)) == 1


@pytest.mark.parametrize("is_prune", [True, False])
def test_a_removal_gives_way_to_a_run_that_has_come_since_its_plan(target, monkeypatch, is_prune):
    target.pool = 1
    target.run(run="true", matrix={"N": [1]})
    age(target.home())
    fired = once_before(monkeypatch, removing, "announced", lambda: target.run(run="true", matrix={"N": [1, 2]}))
    if is_prune:
        assert removed(prune(target, purge=True)) == {}
    else:
        with pytest.raises(Conflict, match="submitted again"):
            target.remove(purge=True)
    assert fired and all(Path(point["job_dir"]).is_dir() for point in target.record()["points"])


def test_a_submit_plans_anew_if_the_runs_that_it_built_on_have_gone(target, monkeypatch):
    target.pool = 1
    target.run(run="true", matrix={"N": [1]})
    age(target.home())
    fired = once_before(monkeypatch, Run, "publish", lambda: prune(target))
    record = target.run(run="true", matrix={"N": [1, 2]})
    assert fired and [point["run_number"] for point in record["points"]] == [record["run_number"]] * 2
    assert target.remove()[0]["state"] == "succeeded"


def test_a_submit_waits_for_a_removal_that_is_under_way(target, monkeypatch):
    target.run(run="true")
    job, looks, records = target.stored().job, [], []
    is_under_way = removing.is_under_way
    monkeypatch.setattr(removing, "is_under_way", lambda job: looks.append(1) or is_under_way(job))
    submitter = threading.Thread(target=lambda: records.append(target.submit(run="true 2")))
    with removing.announced(job):
        submitter.start()
        eventually(lambda: len(looks) > 2)
        assert len(job.runs()) == 1
    submitter.join()
    assert records[0]["run_number"] == 2


def test_the_command_and_python_show_what_is_freed_and_kept(local_user, monkeypatch):
    user = local_user
    file = user.jobs({"name": "prep", "run": "seq 100000"}, {"name": "train", "run": "true", "after": ["prep"]})
    user.jobyard("run", file)
    age(user.home / ".jobyard/jobs")
    assert "--older-than" in user.jobyard("remove", exits=2).stderr
    assert "is empty" in user.jobyard("remove", "prep", "--older-than", "", exits=2).stderr
    assert "months or minutes" in user.jobyard("remove", "--older-than", "1m", exits=2).stderr
    with pytest.raises(runner.InvalidJob, match="timedelta"):
        runner.prune(timedelta(days=30))

    shown = user.jobyard("remove", "--older-than", "30d", "--check")
    rows = [line.split()[:3] for line in shown.stdout.splitlines()]
    assert rows[1:3] == [["prep", "localhost", "1"], ["train", "localhost", "1"]] and rows[3][0] == "(shared)"
    assert "Would free" in shown.stderr

    monkeypatch.setenv("HOME", str(user.home))
    monkeypatch.delenv("JOBYARD_HOME", raising=False)
    prep, _ = runner.prune("30d", name="prep")
    assert (prep["name"], prep["removed_runs"]) == ("prep", []) and prep["kept_bytes"] > 800_000

    records = json.loads(user.jobyard("remove", file, "--older-than", "30d", "--json").stdout)
    assert [(each["changed"], each["disk"][0]["removed_runs"]) for each in records] == [(True, [1])] * 2
    assert sorted(os.listdir(user.home / ".jobyard/jobs/host-localhost/prep")) == ["1.removed", "job-dirs.json"]
