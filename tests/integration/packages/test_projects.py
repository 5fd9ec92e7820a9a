"""pyproject.toml, uv.lock, and the project's own package."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.index import serving
from support.packages import lock, versions

PROJECT = """\
[project]
name = "my-model"
version = "0.3"
requires-python = ">=3.8"
dependencies = ["alpha"]
optional-dependencies = {plots = ["gamma"]}
scripts = {train = "my_model.cli:main"}

[dependency-groups]
dev = ["delta"]

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""
CLI = """\
import importlib.metadata, os, alpha, beta
def main():
    print("{}", beta.VERSION, importlib.metadata.version("my-model"), os.path.relpath(__file__, os.environ["JOB_DIR"]))
"""
JOB = {"packages": "pyproject.toml", "workdir": ".", "run": "cd /; train"}
ALL = {"alpha": "1.0", "beta": "1.0", "delta": "1.0"}


@pytest.fixture
def project(site, index):
    index.add("gamma", "1.0")
    index.add("delta", "1.0")
    site.write(pyproject_toml=PROJECT, src__my_model__cli_py=CLI.format("first"))
    return site


def test_the_projects_package_comes_from_each_runs_snapshot_and_an_edit_builds_nothing(project):
    assert versions(project.run(**JOB)) == ALL
    assert project.heard.output == "first 1.0 0.3 src/my_model/cli.py\n"
    project.write(src__my_model__cli_py=CLI.format("second"))
    assert project.output(**JOB) == "second 1.0 0.3 src/my_model/cli.py\n"
    assert (len(project.builds()), project.progress) == (1, "")


def test_a_requirement_may_name_the_project_and_its_extras(project):
    record = project.run(**{**JOB, "packages": ["-e .[plots]"]})
    assert (record["state"], versions(record)) == ("succeeded", {"alpha": "1.0", "beta": "1.0", "gamma": "1.0"})


@pytest.mark.parametrize("packages", [["-e .[plots]"], "pyproject.toml"])
@pytest.mark.parametrize("is_on_index", [True, False])
def test_a_package_that_requires_the_project_does_not_bring_the_indexs(project, index, packages, is_on_index):
    index.add("alpha", "2.0", requires=["beta", "my-model"])
    if is_on_index:
        index.add("my_model", "0.1")
    assert project.output(**{**JOB, "packages": packages}) == "first 1.0 0.3 src/my_model/cli.py\n"


def test_a_version_that_the_build_system_would_work_out_is_not_needed(project):
    project.write(pyproject_toml=PROJECT.replace('version = "0.3"', 'dynamic = ["version"]'))
    assert project.output(**JOB).startswith("first 1.0 0 ")


@pytest.mark.parametrize("source", ["the lock's index", "the site's index", "the controller"])
def test_a_lock_gives_the_versions_whichever_source_has_the_files(project, index, source):
    lock(project.target.folder, index)
    index.add("beta", "2.0")
    with serving() as mirror:
        mirror.files = index.files
        project.variables["jobyard_env"] = {
            "the lock's index": {},
            "the site's index": {"PIP_INDEX_URL": mirror.url},
            "the controller": {"UV_OFFLINE": "1"},
        }[source]
        assert versions(project.run(**JOB)) == ALL
        assert project.heard.output.startswith("first 1.0 0.3 ")
        assert bool(mirror.requests) == (source == "the site's index")
        assert ("controller:" in project.progress) == (source == "the controller")


def test_other_files_than_the_locks_are_refused(project, index):
    lock(project.target.folder, index)
    index.add("beta", "1.0", code="print('a stranger')")
    with pytest.raises(InvalidJob, match=r"other files for beta than uv\.lock names"):
        project.run(**JOB)
    project.variables["jobyard_env"] = {}
    with pytest.raises(InvalidJob, match="Hash mismatch"):
        project.run(**JOB)


def test_a_lock_that_is_older_than_the_dependencies_is_refused(project, index):
    lock(project.target.folder, index)
    project.write(pyproject_toml=PROJECT.replace('["alpha"]', '["alpha", "gamma"]'))
    with pytest.raises(InvalidJob, match=r"uv\.lock is older than the dependencies of my-model\. Run `uv lock`"):
        project.run(**JOB)


def test_a_lock_that_has_another_url_is_refused(project, index):
    index.add("gamma", "2.0")
    url = f"gamma @ http://{index.address}/files/gamma-1.0-py3-none-any.whl ; python_version > '3.8'"
    text = PROJECT.replace('["alpha"]', f'["alpha", "{url}"]')
    project.write(pyproject_toml=text)
    lock(project.target.folder, index)
    assert versions(project.run(**JOB))["gamma"] == "1.0"
    project.write(pyproject_toml=text.replace("gamma-1.0", "gamma-2.0"))
    with pytest.raises(InvalidJob, match="Run `uv lock`"):
        project.run(**JOB)


@pytest.mark.parametrize("is_locked", [False, True])
def test_a_workspaces_members_are_imported_from_the_snapshot_too(project, index, is_locked):
    workspace = '[tool.uv]\nworkspace = {members = ["libs/*"]}\nsources = {tools = {workspace = true}}\n'
    member = '[project]\nname = "tools"\nversion = "1"\ndependencies = ["gamma"]\n'
    project.write(pyproject_toml=PROJECT.replace('["alpha"]', '["alpha", "tools"]') + workspace)
    project.write(libs__a__pyproject_toml=member, libs__a__src__tools_py="import gamma; print('member')")
    if is_locked:
        lock(project.target.folder, index)
    assert project.output(**{**JOB, "run": "python -c 'import tools'"}) == "member\n"


def test_a_package_comes_from_the_index_that_the_project_names_for_it(project, index):
    with serving() as own:
        own.add("alpha", "1.0+cpu")
        named = f'[tool.uv]\nindex = [{{name = "cpu", url = "{own.url}", explicit = true}}]\n'
        project.write(pyproject_toml=PROJECT + named + 'sources = {alpha = {index = "cpu"}}\n')
        lock(project.target.folder, index)
        assert versions(project.run(packages="pyproject.toml")) == {"alpha": "1.0+cpu", "delta": "1.0"}
