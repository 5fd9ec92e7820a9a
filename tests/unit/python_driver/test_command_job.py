import shlex

import click
import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import fields
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.document import Document
from hypothesis import given, settings
from hypothesis import strategies as st
from jobyard._cli import jobyard
from jobyard._cli.running import packages_field
from jobyard._command_job import as_job_file, job_of, name_of
from jobyard.runner import InvalidJob

PROJECT = '[project]\nname = "a"\ndependencies = []\n'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    project = tmp_path / "ann" / "project"
    project.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(project.parent))
    monkeypatch.chdir(project)
    return project


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python train.py --config base.py", "train"),
        ("/opt/env/bin/python3.12 -u src/fit.py", "fit"),
        ("python -m vision.train --config base.py", "vision.train"),
        ("python -m torch.distributed.run --nproc-per-node 2 train.py", "train"),
        ("accelerate launch --config_file=a.py tune.py", "tune"),
        ("./bin/solver input.py", "solver"),
        ("Rscript 'my model (2).R'", "my-model-2"),
        ("python -c 'import a.py'", "python"),
        ("gzip -m fast", "gzip"),
        ("python _.py", "job"),
        (f"python {'x' * 99}.py", "x" * 64),
    ],
)
def test_the_name_comes_from_the_script(command, name):
    assert name_of(shlex.split(command)) == fields.NAME.check(name)


@pytest.mark.parametrize(
    ("files", "command", "changes", "packages"),
    [
        ({}, "python", [], None),
        ({"requirements.txt": "", "pyproject.toml": PROJECT}, "python", [], "requirements.txt"),
        ({"requirements.txt": "", "pyproject.toml": PROJECT, "uv.lock": ""}, "python", [], "pyproject.toml"),
        ({"environment.yml": "", "pyproject.toml": f"\ufeff{PROJECT}"}, "python", [], "pyproject.toml"),
        ({"environment.yml": "", "pyproject.toml": "[tool.ruff]"}, "python", [], "environment.yml"),
        ({"requirements.txt": ""}, "python", ["packages="], None),
        ({"requirements.txt": ""}, "python", ["packages=[numpy]"], ["numpy"]),
        ({"requirements.txt": ""}, "python", ["image=docker://ubuntu"], None),
        ({"requirements.txt": ""}, "python", ["workdir="], None),
        ({"requirements.txt": ""}, "uv", [], None),
    ],
)
def test_the_folders_requirements_are_the_default_packages(folder, files, command, changes, packages):
    for name, text in files.items():
        (folder / name).write_text(text)
    assert job_of([command], changes, None).get("packages") == packages


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("none", ""),
        ("numpy", '["numpy"]'),
        ("a>=1.4,<2, b[x,y],c==1", '["a>=1.4,<2", "b[x,y]", "c==1"]'),
        ("requirements.txt", "../requirements.txt"),
    ],
)
def test_what_packages_takes(folder, typed, value):
    assert packages_field(typed, "jobs") == value


@pytest.mark.parametrize("place", ["..", "../..", "/", "link", "mounted"])
def test_no_home_is_shipped(folder, monkeypatch, place):
    (folder / "link").symlink_to(folder.parent)
    (folder / "mounted/.ssh").mkdir(parents=True)
    monkeypatch.chdir(place)
    with pytest.raises(InvalidJob, match="home folder"):
        job_of(["true"], [], None)
    assert job_of(["true"], ["workdir="], None) == {"name": "true", "run": ["true"]}


@pytest.mark.parametrize(
    ("words", "changes", "message"),
    [
        (["python train.py"], [], "-- bash -c 'python train.py'"),
        (["LR=3", "python"], [], "--set env.LR="),
        (["train.py"], [], "Write python train.py"),
        (["true"], ["time=240"], "has no unit"),
        (["true"], ["name=a b"], "is not a job name"),
        ([""], [], "run: is empty"),
    ],
)
def test_slips_are_refused_with_their_mend(folder, words, changes, message):
    (folder / "train.py").touch()
    with pytest.raises(InvalidJob, match=message):
        job_of(words, changes, None)


@pytest.mark.parametrize("line", ["", "--", "python train.py", "python train.py --lr 3", "job.yml -- true"])
def test_it_takes_either_a_file_or_a_command(line):
    with pytest.raises(click.UsageError, match="or a command after --"):
        jobyard.commands["run"].make_context("run", line.split())


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text(st.characters(exclude_characters="\0")) | st.text("0 ,:#'\"-!&{\n\\", max_size=4)))
def test_the_job_file_reads_back_as_the_same_job(words):
    job = {"name": "1.10", "env": dict(zip("AB", words, strict=False)), "nodes": "2", "run": ["true", *words]}
    document = Document(as_job_file(job).encode(), "job.yml")
    assert (document.values, document.problems) == ([job], [])
