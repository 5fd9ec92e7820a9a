"""The first release shipped keys and virtual environments, and followed no link. Its runs are still the same jobs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._operations import info
from support.cluster import ROOT
from support.engine import Play

pytest_plugins = ["support.target"]

RELEASE = "0ce8904"
JOB = {"workdir": "src", "run": 'echo >> steps; echo trained > model; [ ! -e "$MARKS/fail" ]'}
SWEEP = {**JOB, "matrix": {"P": ["a"]}}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip("the checkout's history lacks the release")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def earlier(release, target):
    """Make calls on the target with the release's own code, in a project that today's rules ship differently."""
    subprocess.run(["git", "init", "--quiet", target.folder], check=True)
    for name in ("src/model", "src/.env", "src/id_rsa", "src/venv/pyvenv.cfg", "lib/common"):
        (target.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (target.folder / name).write_text("initial\n")
    (target.folder / "src/.env").chmod(0o600)
    (target.folder / "src/lib").symlink_to("../lib")
    target.pool = 1

    def call(statements):
        script = (
            f"import sys; sys.path[:0] = {[str(release / 'collections'), str(release / 'tests')]}\n"
            "from support import target as support\n"
            f"assert support.submit.__file__.startswith({str(release)!r})\n"
            "target = object.__new__(support.Target)\n"
            f"from pathlib import PosixPath; vars(target).update({vars(target)!r})\n{statements}"
        )
        subprocess.run([sys.executable, "-c", script], check=True)

    return call


def test_an_unchanged_job_has_succeeded_until_a_linked_file_changes(earlier, target):
    earlier(f"target.run(**{JOB})")
    assert not target.submit(**JOB, check=True)["changed"]
    assert not target.submit(**JOB)["changed"]
    listing = target.call(info.outputs, outputs=["model", ".env"])
    assert ([file["name"] for file in listing["files"]], list(listing["left_out"])) == (["model"], [".env"])
    (target.folder / "src/id_rsa").unlink()
    assert not target.submit(**JOB)["changed"]
    (target.folder / "src/id_rsa").write_text("initial\n")
    (target.folder / "lib/common").write_text("edited\n")
    assert target.run(**JOB)["job_dir"] != target.record(1)["job_dir"]


@pytest.mark.parametrize("then", ["", "target.remove()"])
def test_an_unchanged_job_goes_on_in_its_folder_under_todays_rules(earlier, target, then):
    target.mark("fail")
    earlier(f"target.run(**{JOB}); {then}")
    folder = Path(target.run(**JOB)["job_dir"])
    assert [(folder / name).read_text() for name in ("steps", "lib/common")] == ["\n\n", "initial\n"]
    assert [(folder / name).stat().st_mode & 0o77 for name in (".", ".env")] == [0, 0]
    assert list(folder.glob("*.kept-*")) == []
    assert target.run(**JOB)["job_dir"] == str(folder)


def test_retry_runs_the_releases_snapshot_which_stays_until_its_last_run_is_removed(earlier, target):
    (target.folder / "src/train").write_text("#!/bin/sh\ncat model .env; readlink lib\n")
    (target.folder / "src/train").chmod(0o755)
    job = {"workdir": "src", "run": './train; [ ! -e "$MARKS/fail" ]'}
    target.mark("fail")
    earlier(f"target.run(**{job})")
    (archive,) = target.home().glob("snapshots/*.tar.gz")
    shutil.rmtree(target.record()["job_dir"])
    (target.marks / "fail").unlink()
    (target.folder / "src/model").write_text("edited\n")
    target.name, name = "other", target.name
    target.run(**job)
    target.remove(purge=True)
    target.name = name
    Play(target).retry("n1")
    assert target.wait(2)["state"] == "succeeded"
    assert target.output(number=2) == b"initial\ninitial\n../lib\n"
    assert list(archive.parent.iterdir()) == [archive]
    target.remove()
    assert not archive.exists()


def test_a_job_that_the_release_removed_is_resumed_without_loss(earlier, target):
    earlier(f"target.run(**{JOB}); target.remove()")
    (target.folder / "src/new").touch()
    target.run(workdir="src", resume=True, run="cat steps model*")
    assert target.output(number=2) == b"\ninitial\ntrained\n"


def test_a_sweep_keeps_its_finished_points(earlier, target):
    earlier(f"target.run(**{SWEEP})")
    record = target.run(**SWEEP | {"matrix": {"P": ["a", "b"]}})
    assert [point["run_number"] for point in record["points"]] == [1, 2]
    assert record["job_dir"] == target.record(1)["job_dir"]


def test_a_run_of_today_is_not_taken_for_one_of_the_release(target):
    subprocess.run(["git", "init", "--quiet", target.folder], check=True)
    (target.folder / "src").mkdir()
    (target.folder / "src/common").symlink_to("../common")
    target.run(**JOB)
    (target.folder / "common").touch()
    assert target.run(**JOB)["run_number"] == 2
