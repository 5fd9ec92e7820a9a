"""The command, the module and the environments, over ssh."""

import json
import shutil

import pytest
from support import images
from support.batch import SITES, only_on, slow_elsewhere, slow_on_slurm
from support.cluster import ROOT, built
from support.doctor import diagnosis, traces
from support.packages import SUM, builds_in, lock_numpy, point_at, without_packages
from support.ssh_alias import Newcomer

pytest_plugins = ["support.index"]


@slow_on_slurm
def test_init_finds_the_scheduler(scheduler, tmp_path):
    with Newcomer(tmp_path / "laptop", scheduler, hpc="127.0.0.2") as newcomer:
        shown = newcomer.jobyard("init", "hpc").stdout
        inventory = (newcomer.home / ".config/jobyard/inventory.yml").read_text()
    assert f"jobyard_backend: {scheduler.login_node}" in inventory
    assert "2 of 2 nodes are up" in shown


@pytest.mark.slow
def test_the_doctor_runs_a_job_and_names_defaults_that_no_job_could_start_with(user, scheduler, tmp_path):
    name = scheduler.login_node
    found = diagnosis(user, "-t", name, "--job", exits=0, jobyard_home=str(tmp_path / "store"))
    assert found[name, "job"]["message"] in ("a job ran on n1", "a job ran on n2")
    assert not traces(tmp_path)
    wrong = {"gridengine": {"queue": "none"}, "slurm": {"partition": "none"}}.get(name, scheduler.impossible)
    assert diagnosis(user, "-t", name, exits=0, **{f"jobyard_{name}": wrong})[name, name]["status"] == "warning"


@pytest.mark.slow
def test_its_module_is_one_task_of_a_play(user, scheduler):
    name = scheduler.login_node
    submit = {f"jobyard.core.{name}_submit": {"name": user.name, "run": "echo it ran"}}
    that = [f"'{scheduler.submit_command}' in plan.job.request.command", "first.job.run_number == 1"]
    tasks = [
        {**submit, "check_mode": True, "register": "plan"},
        {**submit, "register": "first"},
        {**submit, "register": "second"},
        {"ansible.builtin.assert": {"that": [*that, "first is changed", "second is not changed"]}},
    ]
    assert "it ran" in user.play([{"hosts": name, "gather_facts": False, "tasks": tasks}]).stdout


@slow_elsewhere
def test_the_login_node_builds_before_anything_is_queued_and_two_nodes_run_in_it(scheduler, user, index, tmp_path):
    point_at(user, index, tmp_path / "store")
    target = scheduler.login_node
    refused = user.jobyard("run", user.job(target=target, packages=["numpy==0.1"], run="true"), exits=2)
    assert "no version of numpy==0.1" in refused.stderr and not list(tmp_path.glob("store/jobs/*/*/*"))

    listed = user.job(target=target, nodes=2, packages=["numpy"], run=SUM)
    assert user.jobyard("run", listed).stdout.count("sum 10") == 2

    lock_numpy(user.folder, index)
    locked = user.job(target=target, nodes=2, packages="pyproject.toml", run=SUM)
    assert user.jobyard("run", locked).stdout.count("sum 10") == 2
    assert [build.stat().st_uid for build in builds_in(tmp_path / "store")] == [scheduler.uid] * 2


@only_on(*SITES)  # tests/integration/images has Slurm.
@pytest.mark.slow
def test_two_nodes_run_in_an_image(scheduler, user):
    registry = images.registry_of(scheduler)
    images.push(registry, "tiny:1", version="from the image")
    job = user.job(target=scheduler.login_node, nodes=2, image=f"docker://{registry}/tiny:1", run="cat /version")
    runtime = json.dumps({"jobyard_container": {"runtime": "podman"}})
    assert user.jobyard("run", job, "-e", runtime).stdout.count("from the image") == 2


@pytest.mark.timeout(900)
@slow_on_slurm
def test_the_digits_example_trains_across_both_nodes(user, scheduler):
    shutil.copytree(ROOT / "examples/digits", user.folder, dirs_exist_ok=True)
    setup = ["-e", json.dumps({"jobyard_setup": f"export PATH={built('examples/installed').parent}/bin:$PATH"})]
    record = user.record("run", without_packages(user.folder / "job.yml"), "-t", scheduler.login_node, *setup)
    assert sorted(record["hosts"]) == ["n1", "n2"]
    user.jobyard("fetch", "digits", "-o", "results")
    metrics = json.loads((user.folder / "results/digits/metrics.json").read_text())
    assert (metrics["accuracy"] > 0.9, metrics["world_size"]) == (True, 4)
