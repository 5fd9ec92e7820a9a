"""What becomes of a job's files on the target: who may read them, which folder holds them, and whose they are."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._operations import info

pytest_plugins = ["support.target"]


def listed(target, *patterns, run=None):
    listing = target.call(info.outputs, outputs=list(patterns) or ["**"], run=run)
    return {file["name"]: Path(file["path"]).read_text().strip() for file in listing["files"]}, listing["left_out"]


def test_private_files_and_the_folder_stay_private_and_modes_make_no_new_job(target):
    (target.path / "scratch").mkdir(mode=0o755)
    target.variables["jobyard_data"] = str(target.path / "scratch")
    for name in (".env", "code"):
        (target.folder / name).touch()
        (target.folder / name).chmod(0o644)
    first = target.run(workdir=".", run="true")
    (target.folder / ".env").chmod(0o600)
    assert not target.submit(workdir=".", run="true")["changed"]
    assert target.run(workdir=".", run="true", again=True)["job_dir"] == first["job_dir"]
    modes = [stat.S_IMODE(Path(first["job_dir"], name).stat().st_mode) for name in (".", ".env", "code")]
    assert modes == [0o700, 0o400, 0o444]


def test_the_submit_names_the_links_that_dangle_on_the_target(target):
    (target.path / "beside").touch()
    for name, destination in {"up": "../beside", "gone": "/no/such/file", "there": target.path / "beside"}.items():
        (target.folder / name).symlink_to(destination)
    assert "target: gone -> /no/such/file, up -> ../beside. " in target.lead(workdir=".", run="true")["warning"]


def test_the_log_tells_where_the_jobs_version_of_a_file_is_kept(target):
    for version in ("initial", "edited"):
        (target.folder / "model").write_text(version)
        target.run(workdir=".", resume=True, run="cat model*; echo trained > model")
    assert target.output(number=2) == b"editedtrained\n"
    assert b"kept as model.kept-" in target.output("setup0", number=2)


def test_a_removed_job_finds_its_folder_unless_that_was_purged(target):
    first = target.run(run="touch saved", resume=True)
    target.run(run="test -e saved", resume=True)
    for job in ({"run": "test -e saved"}, {"run": "ls saved", "resume": True}):
        target.remove()
        record = target.run(**job)
        assert (record["state"], record["job_dir"]) == ("succeeded", first["job_dir"])
    target.remove(purge=True)
    assert target.run(run="ls saved", resume=True)["state"] == "failed"


def test_a_run_has_only_the_files_that_it_wrote(target):
    for name in ("shipped", "rewritten"):
        (target.folder / name).write_text("laptop")
    run = """
        if [ -e "$MARKS/break" ]; then echo 2 > both; cp -p "$MARKS/break" copied; exit 1; fi
        echo 1 | tee both > result; printf laptop > rewritten
    """
    target.run(workdir=".", run=run)
    target.mark("break")
    os.utime(target.marks / "break", (0, 0))
    target.run(workdir=".", run=run, again=True)
    assert listed(target) == (
        {"both": "2", "copied": ""},
        {
            **dict.fromkeys(["result", "rewritten"], "run 1 wrote it, and run 2 has not"),
            "shipped": "it was shipped, and run 2 has not written it",
        },
    )
    assert listed(target, "both", "re*", run=1) == (
        {"result": "1", "rewritten": "laptop"},
        {"both": "the later run 2 wrote it"},
    )


def test_a_folder_that_was_copied_still_tells_its_runs_apart(target):
    target.run(run="echo 1 > one")
    folder = Path(target.run(run="echo 2 > two; sleep 0.1", resume=True)["job_dir"])
    shutil.copytree(folder.rename(target.path / "elsewhere"), folder)
    assert [listed(target, run=number)[0] for number in (1, 2)] == [{"one": "1"}, {"two": "2"}]


def test_a_run_that_completes_an_unfinished_one_has_its_files_too(target):
    for _ in range(2):
        target.run(run="[ -e part-1 ] || { echo 1 > part-1; exit 1; }; echo 2 > part-2")
    assert listed(target) == ({"part-1": "1", "part-2": "2"}, {})


def test_under_chdir_what_others_wrote_before_and_after_is_left_out(target):
    (target.folder / "before").touch()
    target.run(chdir=str(target.folder), run="echo 1 > own")
    (target.folder / "after").touch()
    assert listed(target) == (
        {"own": "1"},
        {"before": "it was there before run 1 began", "after": "it was written after run 1 had ended"},
    )


@pytest.mark.parametrize(("number", "names"), [(1, ["p/first"]), (2, ["p/second"])])
def test_a_point_has_only_the_files_of_its_own_run(target, number, names):
    target.pool = 1
    for _ in range(2):
        target.run(matrix={"P": ["a"]}, run="if [ -e first ]; then touch second; else touch first; fi", again=True)
    listing = target.call(info.outputs, outputs=["*", "typo"], points=[["p", number, {"P": "a"}]])
    assert ([file["name"] for file in listing["files"]], listing["unmatched"]) == (names, ["typo"])
