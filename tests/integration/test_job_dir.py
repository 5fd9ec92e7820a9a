"""JOB_DIR, pins, chdir and the hooks that run on the target."""

import shutil
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob, NoSuchJob
from support.target import until

pytest_plugins = ["support.target"]

COUNT = "echo >> steps; wc -l < steps"


def point(link, folder):
    folder.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(folder)


def test_job_dir_lasts_across_attempts_and_runs_of_one_fingerprint(target):
    run = f'[ "$PWD" = "$JOB_DIR" ]; {COUNT}; [ $JOB_ATTEMPT = 2 ]'
    first = target.run(run=run, retry={"error": 1})
    changed = target.run(run=COUNT)
    with_more_time = target.run(run=run, time="1h")
    assert first["job_dir"] == with_more_time["job_dir"] != changed["job_dir"]
    assert [target.output(attempt=2), target.output(number=2), target.output(number=3)] == [b"2\n", b"1\n", b"3\n"]


def test_resume_keeps_what_the_job_wrote_and_brings_the_new_files(target):
    (target.folder / "code").write_text("old\n")
    (target.folder / "dropped").touch()
    first = target.run(workdir=".", run=COUNT)
    (target.folder / "code").write_text("new\n")
    (target.folder / "dropped").unlink()
    second = target.run(workdir=".", resume=True, run=f"{COUNT}; cat code; ls")
    assert second["job_dir"] == first["job_dir"]
    assert target.output(number=2) == b"2\nnew\ncode\nsteps\n"


@pytest.mark.parametrize("removed", [False, True])
def test_a_job_does_not_go_back_into_a_folder_that_a_changed_job_has_resumed_in(target, removed):
    first = target.run(run=COUNT)
    assert target.run(run=COUNT, env={"MORE": "1"}, resume=True)["job_dir"] == first["job_dir"]
    if removed:
        target.remove()
    back = target.run(run=COUNT)
    assert (back["job_dir"] != first["job_dir"], target.output(number=3)) == (True, b"1\n")
    assert target.run(run=COUNT, again=True)["job_dir"] == back["job_dir"]
    assert target.run(run=COUNT, env={"MORE": "1"})["job_dir"] == first["job_dir"]


@pytest.mark.parametrize("removed", [False, True])
def test_a_resume_that_never_started_leaves_a_job_its_folder(target, removed):
    first = target.submit(run=until("go"))
    target.submit(run="true", resume=True, if_active="queue")
    target.cancel()
    if removed:
        target.remove()
    target.mark("go")
    assert target.run(run=until("go"))["job_dir"] == first["job_dir"]


def test_a_queued_run_has_the_files_of_its_submit_and_leaves_those_of_the_run_ahead(target):
    job = {"workdir": ".", "resume": True, "if_active": "queue", "hooks": {"before_submit": "true"}}
    for version in ("first", "second"):
        (target.folder / "code").write_text(version)
        target.submit(**job, run=f"{until('go')}; cat code")
    (target.folder / "code").write_text("third")
    target.mark("go")
    target.wait(2)
    assert [target.output(number=1), target.output(number=2)] == [b"first", b"second"]


def test_job_dirs_go_under_jobyard_data(target):
    target.variables["jobyard_data"] = str(target.path / "scratch")
    assert Path(target.run(run="touch made")["job_dir"], "made").is_relative_to(target.path / "scratch")
    assert len(list((target.path / "scratch").rglob("made"))) == 1


def test_a_pin_is_resolved_once_per_job_dir(target):
    link, old, new = (target.path / name for name in ("latest", "v1", "v2"))
    job = {"pin": {"ENV": str(link)}, "run": 'echo "$ENV" >> "$MARKS/pins"'}
    point(link, old)
    target.run(**job)
    point(link, new)
    target.run(**job, again=True)
    target.run(**job, env={"CHANGE": "1"}, resume=True)
    target.run(**job, env={"CHANGE": "2"})
    assert target.marked("pins") == list(map(str, [old, old, old, new]))

    shutil.rmtree(old)
    with pytest.raises(InvalidJob, match=r"pin\.ENV: .* was pinned to .*v1, which does not exist"):
        target.submit(**job, resume_from=1)


def test_queued_runs_of_one_job_dir_share_its_pins(target):
    link, old, new = (target.path / name for name in ("latest", "v1", "v2"))
    target.submit(run=until("go"))
    for version in (old, new):
        point(link, version)
        target.submit(pin={"ENV": str(link)}, run='echo "$ENV" >> "$MARKS/pins"', if_active="queue", again=True)
    target.mark("go")
    assert target.wait(3)["job_dir"] == target.record(2)["job_dir"]
    assert target.marked("pins") == [str(old)] * 2


def test_chdir_is_where_setup_and_ranks_start(target):
    record = target.run(chdir=str(target.folder), setup="pwd", run='pwd; cd "$JOB_DIR"; pwd')
    assert target.output("setup0").decode() == f"{target.folder}\n"
    assert target.output().decode().splitlines() == [str(target.folder), record["job_dir"]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"chdir": "/no/such/folder"}, "chdir: /no/such/folder is not a folder on n1"),
        ({"pin": {"ENV": "/no/such/link"}}, "pin.ENV: /no/such/link leads nowhere"),
        ({"secrets": ["TOKEN"]}, "secrets: TOKEN is neither"),
        ({"hooks": {"before_submit": "echo over quota; exit 4"}}, "hooks.before_submit exited with 4.\nover quota"),
    ],
)
def test_a_refused_submit_starts_nothing_and_leaves_the_name_free(target, fields, message):
    with pytest.raises(InvalidJob, match=message):
        target.submit(run="true", **fields)
    assert target.processes() == []
    with pytest.raises(NoSuchJob):
        target.record()


def test_hooks_run_among_the_shipped_files_and_only_around_a_real_submit(target):
    (target.folder / "word").write_text("shipped")
    say = 'echo "{} $(cat word) ${{JOB_NATIVE_ID-none}}" >> "$MARKS/hooks"'
    hooks = {"before_submit": say.format("before"), "after_submit": say.format("after")}
    job = {"workdir": ".", "hooks": hooks, "run": until("finish")}
    target.submit(**job, check=True)
    native_id = target.submit(**job)["native_id"]
    target.submit(**job)
    target.mark("finish")
    target.wait()
    target.submit(**job)
    assert target.marked("hooks") == ["before shipped none", f"after shipped {native_id}"]


def test_a_failing_after_submit_is_a_warning_without_secrets(target):
    secret = {"secrets": ["TOKEN"], "secret_values": {"TOKEN": "hunter2"}}
    ticket = target.lead(**secret, hooks={"after_submit": 'echo "sent $TOKEN"; exit 2'}, run="true")
    assert ticket["warning"] == "hooks.after_submit exited with 2.\nsent ********"
    assert target.wait()["state"] == "succeeded"


def test_neither_hooks_nor_ranks_inherit_the_drivers_wiring(target, monkeypatch):
    monkeypatch.setenv("ANSIBLE_STDOUT_CALLBACK", "awx_display")
    say = 'echo "${ANSIBLE_STDOUT_CALLBACK-unset}" >> "$MARKS/seen"'
    target.run(hooks={"before_submit": say}, run=say)
    assert target.marked("seen") == ["unset", "unset"]
