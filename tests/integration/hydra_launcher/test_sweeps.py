import dataclasses
import re
import subprocess
import sys

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.fields import FIELDS
from omegaconf import OmegaConf
from support.cluster import ROOT
from support.hydra_app import assert_the_files_come_back, sweep

from hydra_plugins.jobyard_launcher import JobyardConf


def test_jobs_run_on_ssh_hosts_and_their_files_come_back(user):
    assert_the_files_come_back(user, target="pair")


def test_a_failed_job_is_reported_and_a_named_sweep_repeats_only_that(local_user):
    said, first = sweep(local_user, "lr=13,1", name="scan", exits=1)
    assert "Error executing job with overrides: ['lr=13']" in said
    assert "AssertionError: unlucky" in said
    assert "twice is 26" in (first / "0/train.log").read_text()
    command = re.search(r"#0 has failed. Its output: jobyard (.+)", said)[1].split()
    assert "twice is 26" in local_user.start("jobyard", *command).communicate()[0]
    _, second = sweep(local_user, "lr=13,1,2", name="scan", exits=1)
    assert sorted(local_user.marked("ran")) == ["1", "13", "13", "2"]
    assert second != first
    assert (second / "1/model.txt").read_text() == "data False"


def test_optuna_gets_each_jobs_value(local_user):
    options = [
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_trials=3",
        "hydra.sweeper.n_jobs=2",
        "hydra.sweeper.sampler.seed=1",
    ]
    _, folder = sweep(local_user, *options, "lr=interval(0,5)", fetch="['*/*.log']", parallel=2)
    tried = [float(lr) for lr in local_user.marked("ran")]
    best = OmegaConf.load(folder / "optimization_results.yaml")
    assert len(tried) == 3
    assert (best.best_value, best.best_params.lr) == min(((lr - 2) ** 2, lr) for lr in tried)
    assert sorted(str(path.relative_to(folder)) for path in folder.glob("*/*")) == [f"{n}/train.log" for n in range(3)]


@pytest.mark.slow
def test_a_further_attempt_goes_on_in_the_same_folder(local_user):
    _, folder = sweep(local_user, "lr=13", "hydra.launcher.retry.error=1")
    assert (folder / "0/train.log").read_text().count("twice is 26") == 2


@pytest.mark.slow
def test_a_node_needs_hydra_but_neither_jobyard_nor_the_sweeper(local_user, tmp_path):
    hidden = "import sys\nsys.modules.update(jobyard=None, hydra_plugins=None, ansible_collections=None)\n"
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(hidden)
    options = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=1", f"+hydra.launcher.env.PYTHONPATH={tmp_path}/site"]
    _, folder = sweep(local_user, *options, "lr=choice(5)")
    assert OmegaConf.load(folder / "optimization_results.yaml").best_value == 9


@pytest.mark.parametrize(
    ("settings", "refusal"),
    [
        ({"time": 240}, 'hydra.launcher: time: "240" has no unit.'),
        ({"workdir": "'~'"}, "or add `hydra.launcher.workdir=null` to ship nothing"),
        pytest.param({"target": "nowhere"}, "nowhere", marks=pytest.mark.slow),
    ],
)
def test_a_refusal_is_one_message(local_user, settings, refusal):
    said, _ = sweep(local_user, exits=1, **settings)
    assert refusal in said
    assert "Traceback" not in said


def test_the_plugin_imports_nothing_of_jobyard_and_jobyard_nothing_of_hydra():
    plugin = "from hydra.core.plugins import Plugins; Plugins.instance()"
    for code, loaded, spared in [
        (plugin, "hydra_plugins.jobyard_launcher", {"jobyard", "ansible", "ansible_collections"}),
        ("from jobyard import Executor, _cli", "jobyard._cli", {"hydra", "omegaconf"}),
    ]:
        modules = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
        assert loaded in modules.split()
        assert not spared & set(modules.split())


def test_every_field_that_suits_a_function_is_a_setting():
    unsuited = {"run", "matrix", "benchmark", "resume", "resume_from", "if_active", "paddlecloud", "singa", "dml"}
    own = {"_target_", "_convert_", "inventory", "fetch"}
    assert {field.name for field in dataclasses.fields(JobyardConf)} == FIELDS.keys() - unsuited | own


def test_the_manuals_settings_are_a_job():
    from jobyard._executor.batch import checked_fields
    from jobyard._hydra.launch import given

    text = re.search(r"```yml\n(.*?)```", (ROOT / "docs/reference/hydra.md").read_text(), re.DOTALL)[1]
    settings = given(OmegaConf.to_container(OmegaConf.merge(JobyardConf, OmegaConf.create(text).hydra.launcher)))
    job = checked_fields({key: value for key, value in settings.items() if key in FIELDS})
    assert job["resources"] == {"gpus": 1, "memory": "32G"}
