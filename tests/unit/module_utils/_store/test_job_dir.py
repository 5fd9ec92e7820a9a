import io
import tarfile

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._store import job_dir, unpacking
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Store


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data/place/job/dir"


@pytest.fixture
def ship(tmp_path, root):
    store = Store(str(tmp_path / "store"))
    store.create()

    def ship(digest, *names, **contents):
        with tarfile.open(store.snapshot_archive(digest), "w:gz") as archive:
            for name, content in (dict.fromkeys(names, digest) | contents).items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content.encode()))
        run = store.job("place", "job").run(1)
        run.intent = {"spec": {}, "key": digest, "snapshot": digest}
        run.intent |= {"data_root": str(tmp_path / "data"), "job_dir": str(root)}
        return job_dir.fill(run)

    return ship


def test_the_same_snapshot_is_not_unpacked_over_the_jobs_edits(ship, root):
    ship("v1", "config")
    (root / "config").write_text("edited")
    ship("v1", "config")
    assert (root / "config").read_text() == "edited"


@pytest.mark.parametrize(("before", "after"), [("tool", "tool/bin/main"), ("tool/bin/main", "tool")])
def test_a_file_may_become_a_folder_and_back(ship, root, before, after):
    ship("v1", before)
    ship("v2", after)
    assert (root / after).read_text() == "v2"


def test_a_folder_that_the_job_made_in_place_of_a_dropped_file_stays(ship, root):
    ship("v1", "out")
    (root / "out").unlink()
    (root / "out").mkdir()
    (root / "out/model").touch()
    ship("v2", "code")
    assert (root / "out/model").exists()


def test_nothing_is_written_or_deleted_through_a_link_that_the_job_made(ship, root, tmp_path):
    ship("v1", "data/list")
    outside = (root / "data").rename(tmp_path / "outside")
    (root / "data").symlink_to(outside)
    with pytest.raises(InvalidJob, match="data/new would be written outside"):
        ship("v2", "data/new")
    assert [path.name for path in outside.iterdir()] == ["list"]


def texts(root):
    return {path.name: path.read_text() for path in root.iterdir() if path.is_file()}


def test_what_the_job_has_changed_stays_whether_or_not_it_is_still_shipped(ship, root):
    ship("v1", "code", "old", model="initial", dropped="initial")
    for name in ("model", "dropped"):
        (root / name).write_text("trained")
    assert ship("v2", "code", model="initial") == []
    assert texts(root) == {"code": "v2", "model": "trained", "dropped": "trained"}
    ship("v3", "code", model="initial", dropped="initial")
    assert texts(root) == {"code": "v3", "model": "trained", "dropped": "trained"}


@pytest.mark.parametrize(("before", "after"), [("model", "model"), ("other", "model"), ("model", "model/part")])
def test_both_are_kept_where_the_job_and_the_user_have_written(ship, root, before, after):
    ship("v1", before)
    (root / "model").write_text("trained")
    (notice,) = ship("v2", after)
    (kept,) = root.glob("model.kept-*")
    assert ((root / after).read_text(), kept.read_text()) == ("v2", "trained")
    assert kept.name in notice


def test_an_interrupted_unpacking_is_not_taken_for_the_jobs_work(ship, root, monkeypatch):
    ship("v1", "code")
    extract = unpacking.extract
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(unpacking, "extract", lambda *arguments: extract(*arguments) or 1 / 0)
        ship("v2", "code", "extra")
    ship("v3", code="v1")
    assert texts(root) == {"code": "v1"}


def test_nodes_outputs_of_one_name_all_arrive_if_they_differ(ship, tmp_path):
    gathered = tmp_path / "gathered"
    for node in ("node0", "node1"):
        ship(node, "own.txt", same="same")
        unpacking.merge_outputs(tmp_path / f"store/snapshots/{node}.tar.gz", gathered, node)
    assert texts(gathered) == {"own.txt": "node0", "own@node1.txt": "node1", "same": "same"}
