"""Runs and points that have succeeded share their unchanged files, and no job's write ever reaches another's."""

import errno
import os
import shutil
import stat
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._operations import info, removal
from ansible_collections.jobyard.core.plugins.module_utils._store import job_dir, sharing
from support.crashes import each_kill
from support.target import until
from support.waiting import eventually

pytest_plugins = ["support.target"]

SIZE = 200_000
JOB = {"workdir": ".", "run": '[ ! -e "$MARKS/write" ] || echo more >> src/code'}


@pytest.fixture(autouse=True)
def project(target):
    (target.folder / "src").mkdir()
    (target.folder / "src/code").write_text("shipped\n")
    (target.folder / "data").write_bytes(os.urandom(SIZE))


def run_as(target, name, **fields):
    target.name = name
    record = target.run(**JOB | fields)
    assert record["state"] == "succeeded", record["message"]
    return Path(record["job_dir"])


def inodes(name, *folders):
    return {(folder / name).stat().st_ino for folder in folders}


def is_own(path):
    return path.stat().st_nlink == 1 and bool(path.stat().st_mode & stat.S_IWUSR)


def fetched(target, run=None):
    return [file["name"] for file in target.call(info.outputs, outputs=["**"], run=run)["files"]]


def test_runs_share_what_is_unchanged_read_only_and_nothing_with_the_snapshot(target):
    first = run_as(target, "job")
    (target.folder / "src/code").write_text("edited\n")
    second, other = run_as(target, "job"), run_as(target, "other")
    assert len(inodes("data", first, second, other)) == len(inodes("src/code", second, other)) == 1
    assert [(folder / "src/code").read_text() for folder in (first, second)] == ["shipped\n", "edited\n"]
    assert not (first / "data").stat().st_mode & 0o222
    assert inodes("data", first).isdisjoint(path.stat().st_ino for path in target.home().glob("snapshots/**/*"))


@pytest.mark.parametrize(
    "run", ["exit 1", "echo >> data", "touch data", "ln data best", "cp -p data old; : > data; touch -r old data"]
)
def test_a_failed_runs_files_and_those_that_the_job_has_touched_stay_its_own(target, run):
    first = run_as(target, "other")
    target.name = "job"
    folder = Path(target.run(workdir=".", run=f"sleep 0.05; {run}")["job_dir"])
    assert len(inodes("data", first, folder)) == 2 and (folder / "data").stat().st_mode & stat.S_IWUSR


def test_files_of_one_content_keep_their_own_modes_and_get_back_their_times(target):
    for name, mode in {"private": 0o600, "program": 0o755, "twin": 0o644}.items():
        shutil.copyfile(target.folder / "data", target.folder / name)
        (target.folder / name).chmod(mode)
    run_as(target, "other")
    folder = run_as(target, "job", run="stat -c '%n %a %h %y' data private program twin")
    assert (folder / "private").stat().st_mode & 0o777 == 0o400 and (folder / "program").stat().st_mode & 0o100
    run_as(target, "job", run="stat -c '%n %a %h %y' data private program twin", again=True)
    assert target.output(number=2) == target.output(number=1)


@pytest.mark.parametrize(
    "fields",
    [
        {"again": True},
        {"resume": True, "env": {"NEW": "1"}},
        {"again": True, "hooks": {"before_submit": 'echo more >> src/code; rm "$MARKS/write"'}},
    ],
    ids=["again", "resume", "hook"],
)
def test_a_write_to_a_shipped_file_reaches_no_other_folder(target, fields):
    other, folder = run_as(target, "other"), run_as(target, "job")
    target.mark("write")
    assert run_as(target, "job", **fields) == folder
    assert [(each / "src/code").read_text() for each in (other, folder)] == ["shipped\n", "shipped\nmore\n"]
    assert len(inodes("data", other, folder)) == 1


@pytest.mark.parametrize("damage", [lambda path: path.write_text("{"), Path.unlink], ids=["cut short", "deleted"])
def test_files_are_copied_apart_without_their_list_too(target, damage):
    other, folder = run_as(target, "other"), run_as(target, "job")
    damage(folder / ".jobyard/shared/files.json")
    target.mark("write")
    run_as(target, "job", again=True)
    assert (other / "src/code").read_text() == "shipped\n"
    assert fetched(target) == ["src/code"]


def test_nothing_is_shared_through_a_link_that_the_job_has_made(target):
    folder = run_as(target, "job", run='mv src "$MARKS"; ln -s "$MARKS/src" src')
    assert is_own(target.marks / "src/code") and not is_own(folder / "data")


def test_a_job_that_starts_in_a_finished_job_dir_may_write_there(target):
    other, folder = run_as(target, "other"), run_as(target, "first")
    target.name = "job"
    assert target.run(chdir=str(folder / "src"), run="echo more >> code")["state"] == "succeeded"
    assert [(each / "src/code").read_text() for each in (other, folder)] == ["shipped\n", "shipped\nmore\n"]


@pytest.mark.parametrize("has_other_data_root", [False, True])
def test_a_job_dir_is_not_shared_under_a_job_that_has_started_in_it(target, has_other_data_root):
    other = run_as(target, "other")
    target.name = "first"
    folder = Path(target.submit(workdir=".", run=f'echo >> "$MARKS/first"; {until("end-first")}')["job_dir"])
    target.await_marks("first")
    target.name = "job"
    if has_other_data_root:
        target.variables["jobyard_data"] = str(target.path / "scratch")
    target.submit(chdir=str(folder / "src"), run=f'echo >> "$MARKS/began"; {until("write")}; echo more >> code')
    target.await_marks("began")
    target.name = "first"
    target.mark("end-first")
    assert target.wait()["state"] == "succeeded"
    target.name = "job"
    target.mark("write")
    assert target.wait()["state"] == "succeeded"
    assert [(each / "src/code").read_text() for each in (other, folder)] == ["shipped\n", "shipped\nmore\n"]


def test_a_job_that_starts_in_its_own_job_dir_by_a_link_still_shares(target):
    (target.marks / "link").symlink_to(target.marks)
    job = {"chdir": str(target.marks / "link"), "run": "true"}
    folder = run_as(target, "job", **job)
    (target.marks / "link").unlink()
    (target.marks / "link").symlink_to(folder / "src")
    assert not is_own(run_as(target, "job", **job, again=True) / "data")


def test_a_hook_that_outlasts_the_run_has_files_of_its_own(target):
    other = run_as(target, "other")
    outcome = target.home() / "jobs/host-n1/job/1/outcome.json"
    hook = f"until [ -e {outcome} ]; do sleep 0.1; done; echo more >> src/code"
    folder = run_as(target, "job", hooks={"after_submit": hook})
    assert [(each / "src/code").read_text() for each in (other, folder)] == ["shipped\n", "shipped\nmore\n"]


def test_a_run_leaves_its_files_unshared_for_one_that_is_queued_with_a_hook(target):
    job = {"workdir": ".", "run": f"{until('go')}; stat -c %i data", "hooks": {"before_submit": "true"}}
    target.submit(**job)
    target.submit(**job, again=True, if_active="queue")
    target.mark("go")
    folder = Path(target.wait(2)["job_dir"])
    assert target.output(number=1) == target.output(number=2)
    assert not is_own(folder / "data")


def test_a_shared_file_that_is_overwritten_by_force_is_shipped_again_and_spreads_no_further(target):
    first, _ = run_as(target, "job"), run_as(target, "other")
    (first / "src/code").chmod(0o644)
    (first / "src/code").write_text("forced\n")
    (first / "src/code").chmod(0o444)
    assert (run_as(target, "third") / "src/code").read_text() == "shipped\n"
    folder = run_as(target, "other", again=True)
    assert [path.read_text() for path in sorted(folder.glob("src/code*"))] == ["shipped\n", "forced\n"]
    assert b"src/code was written to while finished runs shared it" in target.output("setup0", number=2)


def test_a_shared_file_that_an_editor_has_replaced_stays_as_edited(target):
    folder = run_as(target, "job")
    (folder / "new").write_text("edited\n")
    (folder / "new").chmod(0o444)
    (folder / "new").replace(folder / "src/code")
    run_as(target, "job", again=True)
    assert (folder / "src/code").read_text() == "edited\n" and is_own(folder / "src/code")


@pytest.mark.parametrize("share_a_disk", [False, True])
def test_points_and_gangs_share_on_every_host(target, share_a_disk):
    if share_a_disk:
        target.variables["jobyard_data"] = str(target.path / "scratch")
    run_as(target, "gang", nodes=2)
    run_as(target, "sweep", matrix={"P": list("abcd")})
    eventually(lambda: not target.processes())
    copies = list(target.path.glob("**/host-n1/**/src/code"))
    assert (len(copies), len({path.stat().st_ino for path in copies})) == ((5, 1) if share_a_disk else (6, 2))
    target.mark("write")
    run_as(target, "gang", nodes=2, again=True)
    assert {path.read_text() for path in copies if "sweep" in path.parts} == {"shipped\n"}


def test_fetch_takes_no_shared_file_for_an_output_and_keeps_each_links_author(target):
    """The files that `job` ends up with were unpacked after its own, and are linked again by later runs."""
    target.submit(workdir=".", run=f'echo >> "$MARKS/began"; ln -s data first; {until("go")}')
    target.await_marks("began")
    run_as(target, "other")
    target.name = "job"
    target.mark("go")
    target.wait()
    assert fetched(target) == ["first"]
    run_as(target, "job", resume=True, run="ln -s data second")
    run_as(target, "third")
    target.name = "job"
    assert (fetched(target, 1), fetched(target, 2)) == (["first"], ["second"])


def test_a_removal_counts_shared_files_once_and_frees_them_with_their_last_folder(target):
    folder, _ = run_as(target, "other"), run_as(target, "job")
    (pool,) = target.home().glob("data/.shared-*")
    for name, is_last in (("job", False), ("other", True)):
        foreseen, rows = (target.call(removal.remove, name=name, purge=True, check=c)["disk"] for c in (True, False))
        assert foreseen == rows and rows[0]["freed_bytes"] < SIZE
        assert rows[1]["freed_bytes"] // SIZE == (2 if is_last else 0)  # The snapshot is the other.
        assert is_last or (folder / "data").read_bytes() == (target.folder / "data").read_bytes()
    assert os.listdir(pool) == [".jobyard-ignore"]


def test_a_pool_that_others_can_enter_is_not_used(target):
    sharing.pool_in(target.home() / "data").mkdir(parents=True)
    sharing.pool_in(target.home() / "data").chmod(0o777)
    assert is_own(run_as(target, "job") / "data")


class Folder:
    """The JOB_DIR of a run that has been filled again, so that a test can share it by itself."""

    def __init__(self, target):
        self.other, self.path = run_as(target, "other"), run_as(target, "job")
        self.run = target.stored()
        (self.other / "data").unlink()  # The folder takes one file from the pool, and gives it the other.
        self.fill()

    def fill(self):
        job_dir.fill(self.run)

    def tidy_pool(self):
        for path in sharing.pool_in(Path(self.run.intent["data_root"])).iterdir():
            if path.stat().st_nlink == 1:
                path.unlink()

    def share(self):
        sharing.share(self.run, lambda: False)

    def state(self):
        paths = [self.path / "data", self.path / "src/code"]
        return [(path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns, is_own(path)) for path in paths]


@pytest.fixture
def folder(target):
    return Folder(target)


@pytest.mark.parametrize("killed", ["share", "fill"])
def test_wherever_sharing_or_copying_apart_is_killed_the_next_attempt_has_its_own_files(folder, killed):
    before, steps = folder.state(), []

    def action_for(_):
        folder.tidy_pool()
        if killed == "fill":
            folder.share()
        return getattr(folder, killed)

    for step in each_kill(action_for):
        steps.append(step)
        folder.fill()
        assert folder.state() == before, step
        assert not [name for name in os.listdir(folder.path / ".jobyard") if name.startswith("shar")]
    assert "os.rename code" in steps


@pytest.mark.parametrize("overtaken", ["share", "fill"])
def test_a_slow_node_changes_nothing_once_another_has_started_the_job(folder, monkeypatch, overtaken):
    """Before each of its calls in turn, another node fills the folder, and the job writes."""
    code, calls = folder.path / "src/code", []

    def overtaking(real):
        def call(*arguments, **options):
            calls.append(real)
            if len(calls) == moment:
                folder.fill()
                code.write_text("the job's\n")
            return real(*arguments, **options)

        return call

    for moment in range(2, 1000):  # The first call is the one that gives the hold up.
        calls.clear()
        folder.tidy_pool()
        mtime_ns = code.stat().st_mtime_ns
        if overtaken == "fill":
            folder.share()
        with monkeypatch.context() as patch:
            for name in ("link", "rename", "replace", "chmod", "mkdir", "utime", "listdir"):
                patch.setattr(os, name, overtaking(getattr(os, name)))
            getattr(folder, overtaken)()
        if len(calls) < moment:
            break
        assert (code.read_text(), (folder.other / "src/code").read_text()) == ("the job's\n", "shipped\n")
        assert is_own(code) and is_own(folder.path / "data")
        code.write_text("shipped\n")
        os.utime(code, ns=(mtime_ns, mtime_ns))
    assert moment > 8


def test_a_node_carries_on_while_another_is_halfway_through_deleting_the_drafts(folder, monkeypatch):
    before, chmod, deleted = folder.state(), Path.chmod, []
    folder.share()

    def delete_the_first_draft(path, mode):
        if path.name.startswith(".draft-") and not deleted:
            deleted.append(path.unlink())
        chmod(path, mode)

    monkeypatch.setattr(Path, "chmod", delete_the_first_draft)
    folder.fill()
    assert deleted and folder.state() == before


@pytest.mark.parametrize("fault", [errno.EMLINK, errno.EPERM, errno.ENOSPC])
def test_a_link_that_is_refused_loses_no_file(folder, monkeypatch, fault):
    before, link, refused = folder.state(), os.link, []

    def refusing(source, destination):
        if ".shared-" in str(source) and os.path.exists(source):
            refused.append(source)
            raise OSError(fault, os.strerror(fault))
        link(source, destination)

    monkeypatch.setattr(os, "link", refusing)
    folder.share()
    assert refused and is_own(folder.path / "src/code") == (fault != errno.EMLINK)
    folder.fill()
    assert folder.state() == before
