"""Each way to install gives a copy that runs a job without the checkout. Nothing here needs a network."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from ansible import release
from support.cluster import ROOT, built


def call(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository with the files of the working tree, so that what is not yet committed is tested too."""
    if not (ROOT / ".git").exists():
        pytest.skip("no git checkout to clone")
    folder = tmp_path_factory.mktemp("clone")
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for words in (["init", "--quiet"], ["add", "."], [*identity, "commit", "--quiet", "--message=Copy"]):
        call("git", *words, cwd=folder, env=environment)
    return folder


@pytest.fixture
def python(tmp_path):
    """An environment with jobyard's dependencies, and without jobyard."""
    folder = tmp_path / "venv"
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    # Python does not read the .pth files of a folder that a .pth file adds, so the editable install stays out.
    (next(folder.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert subprocess.run([folder / "bin/python", "-I", "-c", "import jobyard"], capture_output=True).returncode == 1
    return folder / "bin/python"


def uv(verb, python, *arguments):
    options = ("--quiet", "--offline", "--no-cache", "--no-build-isolation", "--python", python)
    call(built("uv/bin/uv"), *verb.split(), *options, *arguments)


def job_with_files(user):
    (user.folder / "input.txt").write_text("it ran\n")
    return user.job(target="node01", workdir=".", run="cat input.txt")


def test_a_wheel_built_from_the_sdist(user, clone, python, tmp_path):
    uv("build", python, "--sdist", "--out-dir", tmp_path / "dist", clone)
    uv("build", python, "--wheel", "--out-dir", tmp_path / "dist", *tmp_path.glob("dist/*.tar.gz"))
    uv("pip install", python, "--no-deps", *tmp_path.glob("dist/*.whl"))
    assert list(python.parents[1].glob("lib/*/site-packages/ansible_collections/jobyard/core/galaxy.yml"))
    job = job_with_files(user)
    assert user.call(python.with_name("jobyard"), "run", job).stdout == "it ran\n"
    again = ("jobyard.core.run_job", "-e", f"job_file={job} job_again=true")
    assert "\nit ran\n" in user.call(python, "-m", "ansible", "playbook", *again).stdout


def test_a_git_url(user, clone, python):
    uv("pip install", python, "--no-deps", f"git+{clone.as_uri()}")
    assert user.call(python.with_name("jobyard"), "run", job_with_files(user)).stdout == "it ran\n"


def test_ansible_galaxy(user, clone, python):
    galaxy = (python, "-m", "ansible", "galaxy", "collection")
    options = {"cwd": user.home, "env": user.environment, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
    call(*galaxy, "build", clone, **options)
    call(*galaxy, "install", "--offline", *user.home.glob("jobyard-core-*.tar.gz"), **options)
    arguments = ("jobyard.core.run_job", "-e", f"job_file={job_with_files(user)}")
    assert "\nit ran\n" in user.call(python, "-m", "ansible", "playbook", *arguments).stdout
    assert list(user.home.glob(".ansible/collections/*/jobyard/core/plugins/plugin_utils/_engine/__pycache__/*.pyc"))


def test_a_plain_clone(user, clone, python):
    arguments = (clone / "run_job.yml", "-e", f"job_file={job_with_files(user)}")
    assert "\nit ran\n" in user.call(python, "-m", "ansible", "playbook", *arguments).stdout


def test_every_module_and_a_gang_run_on_the_oldest_python(user, ssh):
    """Later releases of Ansible refuse it for modules, which leaves the supervisor."""
    takes_modules = release.__version__.startswith("2.19.")
    variable = "ansible_python_interpreter" if takes_modules else "jobyard_python"
    oldest = ("-e", f"{variable}={built('python3.8/bin/python')}", "-e", f"jobyard_home={user.name}")
    job = user.job(target="pair", nodes=2, workdir=".", outputs=["copy"], run="cp input.txt copy; echo $RANK")
    (user.folder / "input.txt").write_text("shipped")
    assert sorted(user.jobyard("run", job, *oldest).stdout.splitlines()) == ["[0] 0", "[1] 1"]
    (runtime,) = (ssh.home("node02") / user.name / "runtime").iterdir()
    assert runtime.name.endswith("cpython-38.pyz") == takes_modules
    user.jobyard("fetch", job, *oldest)
    assert (user.folder / user.name / "copy").read_text() == "shipped"
    assert user.record("remove", job, "--purge", *oldest)["changed"] is True
