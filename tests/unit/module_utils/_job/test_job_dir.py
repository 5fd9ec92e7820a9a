import io
import tarfile

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import job_dir
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._job.store import Store


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data/place/job/dir"


@pytest.fixture
def ship(tmp_path, root):
    store = Store(str(tmp_path / "store"))
    store.create()

    def ship(digest, *names):
        with tarfile.open(store.snapshot(digest), "w:gz") as archive:
            for name in names:
                member = tarfile.TarInfo(name)
                member.size = len(digest)
                archive.addfile(member, io.BytesIO(digest.encode()))
        run = store.job("place", "job").run(1)
        run.intent = {"spec": {}, "snapshot": digest, "data_root": str(tmp_path / "data"), "job_dir": str(root)}
        job_dir.fill(run)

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
