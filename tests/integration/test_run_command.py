"""`jobyard run -- COMMAND`, and the options that change a job file."""

import json
import shutil
import subprocess

from support.target import target  # noqa: F401
from support.user import BIN, HOLD

WORDS = ["{{ 6*7 }}", "$HOME", "${#x}", "a 'b' \"c\"", "", "010", "0,1", "é\n*", "--json", "--", "-t"]


def test_the_words_arrive_as_given_and_the_printed_job_file_is_the_same_job(local_user):
    (local_user.folder / "show.py").write_text("import json, sys\nprint(json.dumps(sys.argv[1:]))\n")
    command = ["--cpus", "1", "--time", "1:00:00", "--", "python3", "show.py", *WORDS]
    checked = local_user.jobyard("run", "--check", *command)
    assert "Would start show (run 1 on localhost)" in checked.stderr

    ran = local_user.jobyard("run", "--json", *command)
    (record,) = json.loads(ran.stdout)
    assert json.dumps(WORDS) in ran.stderr.splitlines()

    (local_user.folder / "job.yml").write_text(checked.stdout)
    repeat = local_user.record("run", "job.yml")
    assert (repeat["name"], repeat["fingerprint"], repeat["changed"]) == ("show", record["fingerprint"], False)


def test_the_job_file_of_an_active_run_can_be_saved_into_its_folder(local_user):
    user = local_user
    command = ["--set", f"env.MARKS={user.marks}", "--", "bash", "-c", HOLD]
    user.jobyard("run", "-d", *command)
    with open(user.folder / "job.yml", "w") as file:
        argv = [BIN / "jobyard", "run", "--check", *command]
        checked = subprocess.run(
            argv, cwd=user.folder, env=user.environment, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE
        )
    user.finish()
    assert checked.returncode == 0 and b"(run 1 on localhost)" in checked.stderr, checked.stderr


def test_resume_keeps_the_folder_of_a_changed_job(local_user):
    file = local_user.job(run="echo step >> steps; cat steps")
    local_user.jobyard("run", file)
    assert local_user.jobyard("run", "--resume", "--set", "env.LR=2", "--", file).stdout == "step\nstep\n"


def test_a_script_of_the_same_name_in_another_project_leads_to_name(local_user):
    local_user.jobyard("run", "--", "true")
    local_user.folder = local_user.marks
    (local_user.folder / "other.txt").touch()
    assert "--name gives another name" in local_user.jobyard("run", "--", "true", exits=3).stderr
    local_user.jobyard("run", "--name", "other", "--", "true")


def test_a_home_folder_is_refused(local_user):
    local_user.folder = local_user.home
    assert "is a home folder" in local_user.jobyard("run", "--", "true", exits=2).stderr
    assert not (local_user.home / ".jobyard").exists()


def test_a_script_that_was_not_shipped_leads_to_workdir(target):  # noqa: F811
    for run in ("python3 train.py", "bash jobs/train.sh", "sh train.sh", "./train", ["./train.sh"]):
        assert 'Add "workdir: ."' in target.run(run=run)["message"], run
    for fields in (
        {"run": "python3 train.py", "workdir": "."},
        {"run": "python3 /nowhere/train.py"},
        {"run": ["python3.99"]},
        {"run": "cat out.txt"},
    ):
        record = target.run(**fields)
        assert record["state"] == "failed" and "workdir" not in record["message"], fields


def test_a_missing_python_leads_to_python3_and_packages(target):  # noqa: F811
    (target.marks / "bash").symlink_to(shutil.which("bash"))
    for run in ("python train.py", ["python", "train.py"]):
        record = target.run(run=run, setup=f"export PATH={target.marks}")
        assert "Write python3, or give the job packages" in record["message"]
