"""Runs that an earlier release has started go on under this one. The release is taken from the checkout's history."""

import subprocess

import pytest
from support.cluster import ROOT
from support.user import HOLD
from support.waiting import eventually

pytestmark = pytest.mark.slow
RELEASE = "0ce8904"
RUN = f'echo "$JOB_ATTEMPT $LOCAL_RANK" >> "$MARKS/ran"; {HOLD}; [ $JOB_ATTEMPT = 2 ] || exit 75'


@pytest.fixture
def earlier(tmp_path):
    """The variables with which the command is the earlier release's."""
    folder = tmp_path / "release"
    folder.mkdir()
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip("the checkout's history lacks the release")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return {"PYTHONPATH": str(folder / "collections")}


@pytest.mark.parametrize(("target", "nodes"), [("localhost", 1), ("slurm", 1), ("slurm", 2)])
def test_an_active_run_is_attached_to_and_goes_on_to_its_next_attempt(user, earlier, target, nodes):
    job = user.job(run=RUN, target=target, nodes=nodes, time="10m", retry={"timeout": 1})
    assert "--job" not in user.jobyard("doctor", "--help", **earlier).stdout
    user.jobyard("run", job, "--detach", **earlier)
    eventually(lambda: len(user.marked("ran")) == nodes)
    attached = user.record("run", job, "--detach")
    assert (attached["state"], attached["run_number"], attached["changed"]) == ("running", 1, False)
    assert "cannot be changed" in user.jobyard("run", job, "--set", "time=5m", exits=3).stderr
    user.finish()
    assert user.record("wait", job)["state"] == "succeeded"
    assert user.marked("ran") == ["1 0"] * nodes + ["2 0"] * nodes
    assert not user.record("run", job)["changed"]


@pytest.mark.parametrize("target", ["localhost", "slurm"])
def test_an_active_run_is_cancelled_and_retried(user, earlier, target):
    job = user.job(run=RUN, target=target, retry={"timeout": 1})
    started = user.record("run", job, "--detach", **earlier)
    eventually(lambda: user.marked("ran"))
    assert user.record("cancel", job)["state"] == "cancelled"
    user.finish()
    retried = user.record("retry", job)
    assert (retried["state"], retried["job_dir"]) == ("succeeded", started["job_dir"])
    assert user.marked("ran") == ["1 0", "1 0", "2 0"]
