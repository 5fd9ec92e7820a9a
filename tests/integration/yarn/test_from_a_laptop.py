import json
import shutil

import pytest
from support.cluster import ROOT, built, systemds
from support.packages import without_packages
from support.user import HOLD, MARK
from support.waiting import eventually


@pytest.fixture
def analyst(user):
    """A user with the examples, whose inventory says where their programs are."""
    shutil.copytree(ROOT / "examples", user.folder, dirs_exist_ok=True)
    variables = {
        "jobyard_setup": f'export PATH={built("examples/installed").parent}/bin:$PATH; echo >> "{user.marks}/ran"',
        "jobyard_dml": {"home": str(systemds())},
    }
    user.inventories.append(user.home / "site.yml")
    user.inventories[-1].write_text(json.dumps({"all": {"vars": variables}}))
    return user


def coefficients(user):
    user.jobyard("fetch", "regression/job.yml", "-o", "results")
    return list(map(float, (user.folder / "results/regression/coefficients.csv").read_text().split()))


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_the_host_example_trains_in_two_containers(analyst, yarn):
    record = analyst.record("run", without_packages(analyst.folder / "digits/job.yml"), "-t", "yarn")
    assert sorted(record["hosts"]) == ["127.0.0.3", "127.0.0.4"]
    assert yarn.final_status(record) == "SUCCEEDED"
    analyst.jobyard("fetch", "digits", "-o", "results")
    metrics = json.loads((analyst.folder / "results/digits/metrics.json").read_text())
    assert (metrics["accuracy"] > 0.9, metrics["world_size"]) == (True, 4)


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_a_regression_runs_on_yarn_and_without_yarn_once_locally(analyst, yarn):
    file = "regression/job.yml"
    result = analyst.jobyard("run", file)
    assert "largest error" in result.stdout
    assert "on yarn) succeeded" in result.stderr
    assert coefficients(analyst) == pytest.approx([3, -2, 0.5], abs=0.01)

    shutil.rmtree(analyst.folder / "results")
    with yarn.without("resourcemanager-1"):
        result = analyst.jobyard("run", file, "--set", "dml.args.rows=50000")
    assert "on localhost) succeeded" in result.stderr
    assert "The ResourceManager does not answer" in " ".join(result.stderr.split())
    assert coefficients(analyst) == pytest.approx([3, -2, 0.5], abs=0.01)

    record = analyst.record("run", file, "--set", "dml.args.rows=50000")
    assert (record["target"], record["changed"]) == ("localhost", False)
    assert (len(analyst.marked("ran")), len(yarn.applications("regression"))) == (2, 1)


@pytest.mark.slow
def test_a_job_that_failed_on_yarn_runs_nowhere_else(user, yarn):
    file = user.job(run=f"{MARK}; exit 7", target=["yarn", "localhost"])
    record = user.record("run", file, exits=1)
    assert (record["target"], record["exit_code"]) == ("yarn", 7)
    away = json.dumps({"jobyard_yarn": {**yarn.settings, "resource_managers": ["http://127.0.0.1:1"]}})
    assert (
        "ResourceManager" in user.jobyard("run", file, "-e", away, exits=4).stderr
    )  # Nothing listens in this namespace.
    assert len(user.marked("ran")) == 1


@pytest.mark.slow
def test_a_play_launches_and_the_command_follows_and_cancels(user, yarn):
    task = {"name": user.name, "run": f"echo live; {HOLD}", "env": {"MARKS": str(user.marks)}, "wait": False}
    play = [{"hosts": "yarn", "gather_facts": False, "tasks": [{"jobyard.core.yarn_launch": task}] * 2}]
    assert "ok=2    changed=1" in user.play(play).stdout
    following = user.start("jobyard", "logs", "-f", user.name)
    assert following.stdout.readline() == "live\n"
    assert user.record("cancel", user.name)["state"] == "cancelled"
    eventually(lambda: following.poll() is not None)
    assert user.jobyard("logs", user.name).stdout == "live\n"
