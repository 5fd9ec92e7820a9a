"""What a submit says of the commit, the changes and JOB_DIR, and that its advice leads where it says."""

import re
import subprocess

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Conflict, InvalidJob
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.calls import prepare
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.report import Report
from support.engine import Play
from support.target import until
from support.user import HOLD
from support.waiting import eventually

pytest_plugins = ["support.target"]

# It counts its starts in a checkpoint.
COUNT = 'step=$(($(cat step 2>/dev/null || echo 0) + 1)); echo $step > step; echo $step >> "$MARKS/steps"'


def git(folder, *arguments):
    argv = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments]
    return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit_all(folder):
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--message=all")
    return git(folder, "rev-parse", "HEAD")


class Submitter(Report):
    is_for_the_command = True

    def __init__(self, target):
        self.play, self.target, self.said = Play(target), target, []
        (target.folder / "NOTES.md").write_text("one")

    def notice(self, text):
        self.said += text.splitlines()

    def call(self, **request):
        self.said, self.play.requests = [], []
        common = {"folder": str(self.target.folder), "check": False, "target": "n1"}
        return prepare(common | request, self.play)(self).records[-1]

    def submit(self, check=False, wait=True, **fields):
        job = {"name": self.target.name, "workdir": ".", "run": COUNT, **fields}
        return self.call(verb="run", check=check, options={"wait": wait}, jobs={"items": [job], "is_one": True})

    def write(self, name, text="new"):
        (self.target.folder / name).parent.mkdir(exist_ok=True)
        (self.target.folder / name).write_text(text)


@pytest.fixture
def submitter(target):
    return Submitter(target)


def test_an_edited_note_is_named_and_the_advice_leads_back_to_the_checkpoint(local_user):
    user, notes = local_user, local_user.folder / "NOTES.md"
    notes.write_text("one")
    file = user.job(workdir=".", run=f"{COUNT}; {HOLD}")
    commit = commit_all(user.folder)[:10]
    assert f"Commit {commit} on main, clean.\n" in user.jobyard("run", "-d", file).stderr
    eventually(lambda: user.marked("steps") == ["1"])
    user.jobyard("cancel", file)

    notes.write_text("two")
    said = user.jobyard("run", "-d", file).stderr
    assert said.splitlines()[1:5] == [
        f"Commit {commit} on main, with uncommitted changes.",
        "Changed since run 1: NOTES.md.",
        "It starts afresh in a new JOB_DIR, since the job has changed and --resume was not given.",
        "To go on from the checkpoints of run 1 instead, cancel the new run and submit with --resume-from 1.",
    ]
    eventually(lambda: user.marked("steps") == ["1", "1"])
    user.jobyard("cancel", file)
    user.finish()
    advice = re.search(r"submit with (.*)\.", said)[1].split()
    assert "It resumes in the JOB_DIR of run 1.\n" in user.jobyard("run", file, *advice).stderr
    assert user.marked("steps") == ["1", "1", "2"]


def test_files_and_fields_are_named_without_values_or_a_further_request(submitter, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    submitter.write("old.py")
    submitter.write("tool.sh")
    submitter.submit(wait=False, env={"LR": "0.1"}, time="1h")
    first_requests = submitter.play.requests
    assert submitter.said == []
    submitter.target.wait()

    submitter.write("NOTES.md")
    submitter.write("src/odd\n.py")
    (submitter.target.folder / "old.py").unlink()
    (submitter.target.folder / "tool.sh").chmod(0o755)
    fields = {"env": {"LR": "0.2"}, "time": "2h", "secrets": ["TOKEN"]}
    changed = (
        "Changed since run 1: NOTES.md, tool.sh, src/odd?.py (new), old.py (no longer shipped); "
        "the fields env.LR, secrets, time."
    )
    submitter.submit(check=True, **fields)
    assert submitter.said == [
        changed,
        "It would start afresh in a new JOB_DIR. To go on from the checkpoints of run 1, add --resume.",
    ]
    submitter.submit(wait=False, resume=True, **fields)
    assert submitter.said == [changed, "It resumes in the JOB_DIR of run 1."]
    assert submitter.play.requests == first_requests
    assert submitter.target.await_marks("steps", 2) == ["1", "2"]


def test_many_files_take_one_line(submitter):
    submitter.submit()
    for number in range(3000):
        submitter.write(f"data/{number:04}", str(number))
    submitter.submit()
    assert submitter.said[0].endswith("data/0005 (new) and 2994 more.")
    submitter.write("data/1500")
    submitter.submit()
    assert submitter.said[0] == "Changed since run 2: data/1500."


@pytest.mark.parametrize("check", [False, True])
def test_a_conflict_with_the_active_run_names_the_files_and_uploads_none(submitter, check):
    held, snapshots = until("go"), submitter.target.home("n1") / "snapshots"
    submitter.submit(wait=False, run=held)
    stored = set(snapshots.iterdir())
    submitter.write("NOTES.md")
    submitter.write("more.txt")
    with pytest.raises(Conflict) as conflict:
        submitter.submit(check, run=held, env={"LR": "3"})
    differences = str(conflict.value).splitlines()[1:-1]
    assert differences == ['  + env.LR: "3"', "  files in workdir differ: NOTES.md, more.txt (new)"]
    assert set(snapshots.iterdir()) == stored
    submitter.target.mark("go")


def test_resume_from_is_not_answered_by_the_same_job_in_another_folder(submitter):
    target, held = submitter.target, f"{COUNT}; {until('go')}"
    first = submitter.submit()
    submitter.submit(wait=False, run=held)
    with pytest.raises(Conflict, match=r"in another JOB_DIR .* `jobyard cancel job`"):
        submitter.submit(run=held, resume_from=1)
    with pytest.raises(InvalidJob, match=r"resume_from: job has no run 7 here. Name one of its runs \(2, 1\)"):
        submitter.submit(run=held, resume_from=7)
    target.mark("go")
    target.wait()
    assert submitter.submit(run=held, resume_from=1)["job_dir"] == first["job_dir"]
    assert target.marked("steps") == ["1", "1", "2"]
    for fields in ({"resume_from": 1}, {}):
        repeat = submitter.submit(run=held, **fields)
        assert (repeat["run_number"], repeat["changed"], submitter.said) == (3, False, [])


def test_the_advice_passes_over_a_run_that_never_started(submitter):
    submitter.submit(run=f"{COUNT}; false")
    submitter.submit(setup="false")
    submitter.submit(check=True)
    assert submitter.said[-1].endswith("To go on from the checkpoints of run 1, add --resume-from 1.")


def test_a_job_that_starts_elsewhere_is_told_only_of_its_job_dir_and_a_playbook_of_fields(submitter):
    submitter.is_for_the_command, chdir = False, str(submitter.target.marks)
    submitter.submit(chdir=chdir, run="false")
    submitter.submit(chdir=chdir, run="false")
    assert submitter.said[1:] == ["It keeps the JOB_DIR of run 1."]
    submitter.submit(chdir=chdir, run="true")
    assert submitter.said[1].startswith("It gets a new JOB_DIR, since the job has changed and `resume: true` was not")
    assert submitter.said[2].endswith("submit with `resume_from: 2`.")


def test_a_removed_runs_folder_is_no_fresh_start(submitter):
    submitter.submit()
    submitter.target.remove()
    submitter.submit()
    assert submitter.said == ["It resumes in the JOB_DIR of a removed run."]
    assert submitter.target.marked("steps") == ["1", "2"]


def test_the_source_is_recorded_and_retried_but_is_no_part_of_the_fingerprint(submitter):
    target, run = submitter.target, 'echo "$JOB_GIT_COMMIT" >> "$MARKS/commits"; false'
    commit = commit_all(target.folder)
    git(target.folder, "remote", "add", "origin", "https://me:s3cret@git.example.org/lab/vision.git")
    first = submitter.submit(run=run)
    assert first["source"] == {"commit": commit, "branch": "main", "dirty": False}
    assert "example.org" not in (target.stored().path / "intent.json").read_text()

    git(target.folder, "commit", "--allow-empty", "--message=next")
    git(target.folder, "switch", "--detach")
    retried = submitter.call(verb="control", name=target.name, options={"operation": "retry", "wait": True})
    assert retried["source"] == first["source"]
    third, later = submitter.submit(run=run), git(target.folder, "rev-parse", "HEAD")
    assert third["source"] == {"commit": later, "branch": None, "dirty": False}
    assert third["fingerprint"] == first["fingerprint"]
    assert submitter.said[1:] == ["Its code and settings are those of run 2.", "It resumes in the JOB_DIR of run 2."]
    assert target.marked("commits") == [commit, commit, later]


@pytest.mark.parametrize(
    ("edited", "workdir", "dirty"),
    [
        ("src/new.py", "src", True),
        ("NOTES.md", "src", True),
        ("plot.png", "src", False),
        ("src/run.log", "src", False),
        ("build/main.py", "build", None),
    ],
)
def test_a_tree_is_dirty_by_a_tracked_file_or_a_shipped_one(submitter, edited, workdir, dirty):
    submitter.write("src/train.py")
    submitter.write(".gitignore", "*.log\nbuild/\n")
    commit_all(submitter.target.folder)
    submitter.write(edited)
    source = submitter.submit(check=True, workdir=workdir)["source"]
    assert (source and source["dirty"]) == dirty


def test_without_a_commit_a_job_does_not_get_that_of_the_job_which_submits_it(submitter, monkeypatch):
    git(submitter.target.folder, "init")
    monkeypatch.setenv("JOB_GIT_COMMIT", "outer")
    record = submitter.submit(run='test -z "${JOB_GIT_COMMIT+set}"')
    assert (record["state"], record["source"]) == ("succeeded", None)


def test_a_named_run_whose_folder_another_has_used_since_is_told_of_both(submitter):
    submitter.submit()
    submitter.submit(env={"MORE": "1"}, resume=True)
    submitter.submit(resume_from=1)
    assert submitter.said[-1] == "It resumes in the JOB_DIR of run 1, which run 2 used last."
