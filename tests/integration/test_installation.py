"""Each way to install gives a copy that runs a job without the checkout, and the tarball passes Ansible's own checks.

Nothing here needs a network.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from ansible import release
from support.cluster import ROOT, built
from support.index import index  # noqa: F401
from support.user import BIN, User

SAID = "it ran with alpha 1.0\n"
# ansible-test would download their tools. shellcheck and pslint are programs that it expects to find.
SANITY_TESTS_LEFT_OUT = (
    *("ansible-doc", "changelog", "import", "pep8", "pylint", "runtime-metadata", "validate-modules", "yamllint"),
    *("pslint", "shellcheck"),
)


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


@pytest.fixture
def job(user, index, tmp_path):  # noqa: F811
    """It prints SAID, from a shipped file and a package. Its host has no uv, so the installed copy has to send one."""
    site = {"jobyard_home": str(tmp_path / "store"), "jobyard_env": index.settings}
    (user.home / "site.yml").write_text(json.dumps({"all": {"vars": site}}))
    user.inventories.append(user.home / "site.yml")
    (user.folder / "input.txt").write_text("it ran with ")
    return user.job(target="node01", workdir=".", packages=["alpha"], run="cat input.txt; alpha")


@pytest.fixture(scope="module")
def tarball(clone, tmp_path_factory):
    maker = User(tmp_path_factory.mktemp("maker"))
    maker.call("ansible-galaxy", "collection", "build", clone)
    (path,) = maker.folder.glob("jobyard-core-*.tar.gz")
    return path


def install_collection(user, tarball):
    options = {"env": user.environment, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
    call(BIN / "ansible-galaxy", "collection", "install", "--offline", "--force", tarball, **options)
    return user.home / ".ansible/collections/ansible_collections/jobyard/core"


def test_a_wheel_built_from_the_sdist(user, clone, python, job, tmp_path):
    uv("build", python, "--sdist", "--out-dir", tmp_path / "dist", clone)
    uv("build", python, "--wheel", "--out-dir", tmp_path / "dist", *tmp_path.glob("dist/*.tar.gz"))
    uv("pip install", python, "--no-deps", *tmp_path.glob("dist/*.whl"))
    assert list(python.parents[1].glob("lib/*/site-packages/ansible_collections/jobyard/core/galaxy.yml"))
    assert user.call(python.with_name("jobyard"), "run", job).stdout == SAID
    again = ("jobyard.core.run_job", "-e", f"job_file={job} job_again=true")
    assert f"\n{SAID}" in user.call(python, "-m", "ansible", "playbook", *again).stdout


def test_a_git_url(user, clone, python, job):
    uv("pip install", python, "--no-deps", f"git+{clone.as_uri()}")
    assert user.call(python.with_name("jobyard"), "run", job).stdout == SAID


def test_the_tarball(user, tarball, python, job):
    collection = install_collection(user, tarball)
    arguments = ("jobyard.core.run_job", "-e", f"job_file={job}")
    assert f"\n{SAID}" in user.call(python, "-m", "ansible", "playbook", *arguments).stdout
    assert list(collection.glob("plugins/plugin_utils/_engine/__pycache__/*.pyc"))


def test_galaxy_would_import_the_tarball(tarball, tmp_path):
    # Its call of ansible-lint can only warn, gives up on a busy machine, and would repeat `make lint`.
    (tmp_path / "importer.cfg").write_text("[galaxy-importer]\nRUN_ANSIBLE_LINT = False\n")
    variables = {"GALAXY_IMPORTER_CONFIG": str(tmp_path / "importer.cfg"), "PATH": f"{BIN}:{os.environ['PATH']}"}
    said = User(tmp_path).call("python", "-m", "galaxy_importer.main", tarball, **variables)
    assert "Importer processing completed successfully" in said.stdout
    assert [line for line in said.stdout.splitlines() if line.startswith(("WARNING", "ERROR"))] == []


def test_the_tarball_passes_ansibles_sanity_tests(tarball, tmp_path):
    tester = User(tmp_path)
    tester.folder = install_collection(tester, tarball)
    left_out = [f"--skip-test={name}" for name in SANITY_TESTS_LEFT_OUT]
    said = tester.call("ansible-test", "sanity", "--python={}.{}".format(*sys.version_info), *left_out)
    assert 'Running sanity test "no-assert"' in said.stdout


def test_a_plain_clone(user, clone, python, job):
    arguments = (clone / "run_job.yml", "-e", f"job_file={job}")
    assert f"\n{SAID}" in user.call(python, "-m", "ansible", "playbook", *arguments).stdout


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
