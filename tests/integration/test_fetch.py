"""What a fetch does to the folder on the controller."""

import os

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.fetched_folder import FetchedFolder
from support.stored import Reader, hosts_in
from support.user import User


def texts(folder):
    return {path.name: path.read_text().strip() for path in folder.iterdir() if not path.name.startswith(".")}


def test_edits_stay_and_an_earlier_experiment_moves_aside_whole(local_user):
    user = local_user
    run = "echo $LR | tee result.txt log.txt > only-$LR.txt"
    record = user.record("run", user.job(outputs=["*.txt", "typo"], env={"LR": "a"}, run=run))
    assert '"typo" matches no file' in user.jobyard("fetch", user.name).stderr
    folder = user.folder / user.name
    (folder / "result.txt").write_text("b\n")
    with open(f"{record['job_dir']}/log.txt", "a") as log:
        log.write("more")
    assert "has your edits" in user.jobyard("fetch", user.name).stderr
    first = {"result.txt": "b", "result@fetched.txt": "a", "only-a.txt": "a", "log.txt": "a\nmore"}
    assert texts(folder) == first

    user.jobyard("run", "job.yml", "--set", "env.LR=b")
    user.jobyard("fetch", user.name)
    assert texts(folder) == dict.fromkeys(["result.txt", "log.txt", "only-b.txt"], "b")
    assert texts(user.folder / f"{user.name}@run-1") == first


def test_files_of_one_name_all_arrive_if_they_differ(tmp_path):
    hosts = {name: {**hosts_in(tmp_path)["n1"], "jobyard_home": str(tmp_path / name)} for name in ("n1", "n2", "n3")}
    Reader.write_inventory(tmp_path, hosts)
    user = User(tmp_path, tmp_path / "inventory.json")
    run = "echo $RANK > own.txt; echo same > same.txt; echo $((RANK > 0)) > two.txt; [ $RANK != 1 ] || touch one"
    user.jobyard("run", user.job(target="all", nodes=3, outputs=["*.txt", "one"], run=run))
    assert "matches no file" not in user.jobyard("fetch", "job.yml").stderr
    assert texts(user.folder / user.name) == {
        "own.txt": "0",
        "own@n2.txt": "1",
        "own@n3.txt": "2",
        "two.txt": "0",
        "two@n2.txt": "1",
        "same.txt": "same",
        "one": "",
    }


def test_a_marker_alone_does_not_make_a_folder_a_fetched_one(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    (folder / ".jobyard-ignore").touch()
    (folder / "train.csv").write_text("mine")
    listed = [{"name": "train.csv", "size": 4, "mtime_ns": 10**9}]
    with pytest.raises(InvalidJob, match="was not made by a fetch"):
        FetchedFolder(folder).aside_for(["key"], {"": 1}, listed)
    os.utime(folder / "train.csv", (1, 1))  # As the first release left its copies.
    assert FetchedFolder(folder).aside_for(["key"], {"": 1}, listed) == tmp_path / "data@earlier"
