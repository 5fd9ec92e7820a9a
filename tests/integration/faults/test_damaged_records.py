"""Each file of the store cut short, emptied, or written by a later release."""

import contextlib
import json

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Conflict, InvalidJob, Unreachable
from ansible_collections.jobyard.core.plugins.module_utils._operations import info
from support.user import User
from support.waiting import eventually

pytest_plugins = ["support.target"]

DAMAGES = [
    (lambda content: content[: len(content) // 2], "cannot be read"),
    (lambda content: b"", "cannot be read"),
    (lambda content: bytes(len(content)), "cannot be read"),  # As after a power cut.
    (lambda content: json.dumps({**json.loads(content), "format": 2, "state": "succeeded"}).encode(), "newer jobyard"),
]


def each_damage(folder):
    """Damage one record under the folder at a time. Yields its path, and what a message has to say of it."""
    for path in sorted([*folder.rglob("*.json"), *folder.rglob("gang-key-*")]):
        content = path.read_bytes()
        for damage, words in DAMAGES:
            path.write_bytes(damage(content))
            yield path, words
        path.write_bytes(content)


@pytest.fixture(autouse=True)
def _other_job(target):
    name, target.name = target.name, "other"
    target.run(run="true")
    target.name = name


def state_despite(target, path, words):
    other, record = sorted(target.call(info.all_jobs)["records"], key=lambda each: each["name"] != "other")
    assert (other["state"], record["state"]) == ("succeeded", target.record()["state"])
    if record["state"] == "unknown":
        assert str(path) in record["message"] and words in record["message"]
    return record["state"]


@pytest.mark.parametrize("has_outcome", [True, False], ids=["ended", "its supervisor died last thing"])
@pytest.mark.parametrize(
    ("fields", "last_code"),
    [({}, 0), ({}, 1), ({"matrix": {"N": [1]}}, 1), ({"benchmark": {"runs": 1, "warmup": 0}}, 0)],
    ids=["success", "failure", "sweep", "benchmark"],
)
def test_damage_to_an_ended_run_never_changes_its_result(target, witness, fields, last_code, has_outcome):
    job = {**fields, "retry": {"timeout": 1}, "run": witness.job() + f"exit $((JOB_ATTEMPT == 1 ? 75 : {last_code}))"}
    if "benchmark" in fields:
        job = {**fields, "run": witness.job()}
    truth, starts, folder = target.run(**job)["state"], len(witness.starts()), target.stored().path
    eventually(lambda: not target.processes())
    outcome, noticed = folder / "outcome.json", set()
    if not has_outcome:
        outcome.unlink()
    for path, words in each_damage(folder):
        state = state_despite(target, path, words)
        assert state in (truth, "unknown"), path
        if state == "unknown":
            noticed.add(path.name)
            with pytest.raises(Unreachable, match=f"nothing was submitted: .*{words}"):
                target.submit(**job)
        if not has_outcome:
            outcome.unlink(missing_ok=True)
    assert {"intent.json", "receipt.json", "outcome.json"} <= noticed
    assert truth == ("failed" if last_code else "succeeded")
    witness.check(starts=starts)


def test_damage_to_a_running_gang_starts_nothing_and_stops_nothing(target, witness):
    job = {"nodes": 2, "secrets": ["TOKEN"], "secret_values": {"TOKEN": "hunter2"}, "run": witness.held()}
    target.submit(**job)
    witness.await_starts(2)
    damaged = set()
    for path, words in each_damage(target.stored().path):
        damaged.add(path.stem.partition("-")[0])
        assert state_despite(target, path, words) in ("running", "unknown")
        with contextlib.suppress(Unreachable):
            assert not target.submit(**job)["changed"]
        with pytest.raises(Conflict, match="Cancel it first"):
            target.remove()
    assert damaged >= {"intent", "receipt", "claim", "start", "waiting", "secrets", "gang"}
    witness.release()
    assert target.wait()["state"] == "succeeded"
    witness.check(starts=2, ends=2)


@pytest.mark.parametrize("name", ["intent.json", "receipt.json", "attempt-1/claim.json", "attempt-1/start.json"])
def test_a_forced_cancel_stops_a_damaged_run_before_it_frees_the_name(target, witness, name):
    target.submit(run=witness.held(before='trap "" TERM'))
    witness.await_starts()
    (target.stored().path / name).write_text('{"na')
    with pytest.raises(Unreachable, match="cancel --force"):
        target.submit(run=witness.job(), if_active="replace")
    assert target.cancel(force=True)[0]["state"] == "cancelled"
    witness.check(starts=1, ends=0)
    record = target.run(run=witness.job())
    assert (record["run_number"], record["state"]) == (2, "succeeded")
    witness.check(starts=2, ends=1)


def test_a_damaged_cancel_marker_still_cancels(target, witness):
    target.submit(run=witness.held(), retry={"lost": 1})
    witness.await_starts()
    (target.stored().path / "cancel.json").write_text('{"sta')
    assert target.wait()["state"] == "cancelled"
    witness.check(starts=1, ends=0)


def test_damaged_notes_in_job_dir_stop_a_run_and_are_named(target, witness):
    (target.folder / "code").touch()
    job = {"workdir": ".", "pin": {"HERE": str(target.folder)}, "run": witness.job(), "again": True}
    target.run(**job)
    damaged = set()
    for path, words in each_damage(target.home() / "data" / "host-n1" / "job"):
        if path.name.startswith("began-") or path.name == "files.json":  # A run can do without these.
            continue
        damaged.add(path.name)
        try:
            message = target.run(**job)["message"]
        except (InvalidJob, Unreachable) as error:
            message = str(error)
        assert str(path) in message and words in message
    assert damaged == {"pins.json", "snapshot.json"}
    witness.check(starts=1)


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_snapshot_that_is_cut_short_starts_nothing_and_is_sent_again(target, witness, kept):
    (target.folder / "code").write_text("".join(map(str, range(50_000))))
    target.run(workdir=".", run="true")
    (snapshot,) = (target.home() / "snapshots").iterdir()
    (pack,) = snapshot.glob("*.pack")
    pack.write_bytes(pack.read_bytes()[: int(pack.stat().st_size * kept)])
    job = {"workdir": ".", "run": witness.job(f"cmp code {target.folder}/code")}
    record = target.run(**job)
    assert (record["state"], witness.starts()) == ("failed", [])
    assert f"{snapshot} was damaged" in record["message"]
    assert target.run(**job)["state"] == "succeeded"
    witness.check(starts=1, ends=1)


def test_a_runtime_that_is_cut_short_is_installed_again(tmp_path, witness):
    local_user = User(tmp_path / "laptop")
    file = local_user.job(run=witness.job())
    local_user.jobyard("run", file)
    (runtime,) = (local_user.home / ".jobyard/runtime").glob("*.pyz")
    runtime.write_bytes(runtime.read_bytes()[:1000])
    assert local_user.record("run", file, "--again")["state"] == "succeeded"
    witness.check(starts=2, ends=2)


def test_stray_files_in_the_store_are_passed_over(target, witness):
    target.run(run=witness.job())
    run = target.stored().path
    for path in (run / "attempt-1.tar", run / "task-list", run.parent / "old.removed", run.parents[1] / "notes.txt"):
        path.touch()
    assert [record["state"] for record in target.call(info.all_jobs)["records"]] == ["succeeded"] * 2
    assert not target.submit(run=witness.job())["changed"]
    witness.check(starts=1)
