import json
import shutil
import subprocess

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.fingerprint import fingerprint
from ansible_collections.jobyard.core.plugins.module_utils._store.project import is_same, named
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.loading import from_mapping
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.project import project_of


def git(folder, *arguments):
    identity = ["-c", "user.name=Ann", "-c", "user.email=ann@example.org"]
    subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


def repository(folder, remote=None):
    (folder / "sub").mkdir(parents=True)
    (folder / "sub/file").write_text(str(folder))
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First")
    git(folder, "commit", "--allow-empty", "-m", "Second")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def of_file_in(folder, **fields):
    return project_of({**from_mapping({"name": "train", "run": "true", **fields}, str(folder)), "file": "job.yml"})


@pytest.mark.parametrize(
    "url",
    [
        "https://ann:hunter2@example.org/lab/vision.git",
        "https://example.org/lab/vision/?token=hunter2",
        "git@example.org:vision.git",
        "/srv/lab/vision/.git",
    ],
)
def test_it_is_the_folder_within_the_remote_and_holds_no_url(tmp_path, url):
    project = of_file_in(repository(tmp_path / "checkout", url) / "sub")
    assert project["name"] == "vision/sub"
    assert [word for word in ("hunter2", "example.org", "lab") if word in json.dumps(project)] == []


def test_clones_forks_and_renames_agree(tmp_path):
    original = repository(tmp_path / "vision")
    git(tmp_path, "clone", original, "fork")
    git(tmp_path / "fork", "remote", "set-url", "origin", "git@example.org:bob/renamed.git")
    git(tmp_path, "clone", "--depth=1", original.as_uri(), "shallow")
    for copy in ("fork", "shallow"):
        assert is_same(of_file_in(original / "sub"), of_file_in(tmp_path / copy / "sub"))
        assert not is_same(of_file_in(original), of_file_in(tmp_path / copy / "sub"))


def test_unrelated_repositories_differ_whatever_their_checkouts_are_called(tmp_path):
    one, other = (of_file_in(repository(tmp_path / user / "code")) for user in ("ann", "bob"))
    assert not is_same(one, other)
    assert is_same(one, named("code"))


def test_a_folder_stays_the_same_project_when_it_becomes_a_repository(tmp_path):
    for user in ("ann", "bob"):
        (tmp_path / user / "vision").mkdir(parents=True)
    assert is_same(of_file_in(tmp_path / "ann/vision"), of_file_in(repository(tmp_path / "bob/vision")))


def test_a_session_notices_when_a_folder_comes_to_hold_another_project(tmp_path):
    folder = tmp_path / "code"
    folder.mkdir()
    assert of_file_in(folder) == named("code")
    assert of_file_in(repository(folder))["root_commit"]
    git(folder, "remote", "add", "origin", "git@example.org:vision.git")
    assert of_file_in(folder)["name"] == "vision"
    shutil.rmtree(folder)
    assert of_file_in(repository(folder, "git@example.org:speech.git"))["name"] == "speech"


def test_a_session_notices_a_repositorys_first_commit(tmp_path):
    git(tmp_path, "init")
    assert not of_file_in(tmp_path)["root_commit"]
    git(tmp_path, "commit", "--allow-empty", "-m", "First")
    assert of_file_in(tmp_path)["root_commit"]


def test_without_a_file_it_is_that_of_the_workdir_or_none(tmp_path):
    (tmp_path / "speech").mkdir()
    jobs = [{}, {"workdir": "speech"}, {"project": "vision"}]
    jobs = [from_mapping({"name": "train", "run": "true", **fields}, str(tmp_path)) for fields in jobs]
    assert list(map(project_of, jobs)) == [None, named("speech"), named("vision")]
    assert fingerprint(jobs[0]["spec"], None) == fingerprint(jobs[2]["spec"], None)
