"""Which run a file belongs to, where its two times disagree."""

import shutil
from pathlib import Path

from ansible_collections.jobyard.core.plugins.module_utils._operations import info

pytest_plugins = ["support.target"]

OLD_COPY = 'touch -d 2020-01-01 "$MARKS/old"; cp -p "$MARKS/old" copy.txt'


def fetched(target, run=None):
    return [file["name"] for file in target.call(info.outputs, outputs=["*.txt"], run=run)["files"]]


def test_a_failed_run_does_not_make_a_file_its_own_by_chmod(target):
    (target.folder / "shipped.txt").touch()
    job = {"workdir": ".", "run": 'chmod g+r *.txt; [ ! -e "$MARKS/fail" ]; echo done > result.txt'}
    target.run(**job)
    target.mark("fail")
    assert target.run(**job, again=True)["state"] == "failed"
    assert (fetched(target, 1), fetched(target, 2)) == (["result.txt"], [])


def test_files_that_keep_an_old_time_belong_to_the_run_that_put_them_there(target):
    target.run(run="touch checkpoint first.txt")
    target.run(run=f"mv checkpoint final.txt; {OLD_COPY}", resume=True)
    assert (fetched(target, 1), fetched(target, 2)) == (["first.txt"], ["copy.txt", "final.txt"])


def test_a_chmod_after_the_end_or_a_copy_of_the_folder_changes_no_author(target):
    target.run(run="touch first.txt")
    folder = Path(target.run(run="touch second.txt", resume=True)["job_dir"])
    (folder / "first.txt").chmod(0o600)
    assert fetched(target) == ["second.txt"]
    shutil.copytree(folder.rename(target.path / "old disk"), folder)
    target.run(run=OLD_COPY, resume=True)
    assert [fetched(target, run) for run in (1, 2, 3)] == [["first.txt"], ["second.txt"], ["copy.txt"]]


def test_an_old_file_that_is_moved_into_chdir_afterwards_is_not_the_runs(target):
    target.run(chdir=str(target.folder), run=OLD_COPY)
    (target.marks / "old").rename(target.folder / "another.txt")
    assert fetched(target) == ["copy.txt"]
