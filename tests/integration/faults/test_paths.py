"""`..`, absolute paths and links, in all that takes a path: nothing outside is read, written or deleted."""

import io
import shutil
import tarfile
from pathlib import Path

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._store import files, snapshots

pytest_plugins = ["support.target"]

WORD = b"from outside"


def state_of(folder):
    statuses = {path: path.lstat() for path in [folder, *folder.rglob("*")]}
    return {path: (each.st_mode, each.st_size, each.st_ctime_ns) for path, each in statuses.items()}


@pytest.fixture
def outside(tmp_path):
    """A folder that has to be the same after the test."""
    folder = tmp_path / "outside"
    (folder / "job" / "sub").mkdir(parents=True)
    for name in ("file", "file.tar.gz", "job/sub/file"):
        (folder / name).write_bytes(WORD)
    before = state_of(folder)
    yield folder
    assert state_of(folder) == before


@pytest.mark.parametrize("linked", ["a file in JOB_DIR", "JOB_DIR", "an attempt"])
def test_remove_deletes_a_link_and_not_what_it_leads_to(target, witness, outside, linked):
    job_dir = Path(target.run(run=witness.job("mkdir kept; chmod 500 kept"))["job_dir"])
    places = {"JOB_DIR": job_dir, "an attempt": target.stored().attempt(1).path}
    link = places.get(linked, job_dir / "kept" / "link")
    link.parent.chmod(0o700)
    shutil.rmtree(link, ignore_errors=True)
    link.symlink_to(outside)
    target.remove(purge=True)
    assert not link.is_symlink()
    witness.check(starts=1)


def test_purge_refuses_a_link_in_the_place_of_a_jobs_folder(target, witness, outside):
    folder = Path(target.run(run=witness.job())["job_dir"]).parent
    shutil.rmtree(folder)
    folder.symlink_to(outside)
    with pytest.raises(InvalidJob, match="Leave out purge"):
        target.remove(purge=True)
    witness.check(starts=1)


@pytest.mark.parametrize("job_dir", ["{outside}/job/sub", "{root}/../job/sub", "{root}/../outside/job/sub"])
def test_purge_refuses_a_record_whose_job_dir_lies_outside(target, witness, outside, job_dir):
    target.run(run=witness.job())
    run, root = target.stored(), outside / "job"
    changes = {"data_root": str(root), "job_dir": job_dir.format(root=root, outside=outside)}
    files.replace(run.path / "intent.json", run.intent | changes)
    with pytest.raises(InvalidJob, match="Leave out purge"):
        target.remove(purge=True)
    witness.check(starts=1)


@pytest.mark.parametrize("names", [["../../../../../../outside/new"], ["{outside}/file"], ["link", "link/new"]])
def test_an_archive_cannot_write_outside_job_dir(target, witness, outside, names):
    (target.folder / "code").touch()
    target.run(workdir=".", run="true")
    (snapshot,) = (target.home() / "snapshots").iterdir()
    shutil.rmtree(snapshot)
    with tarfile.open(f"{snapshot}.tar.gz", "w:gz") as archive:
        for member in (tarfile.TarInfo(name.format(outside=outside)) for name in names):
            if member.name == "link":
                member.type, member.linkname = tarfile.SYMTYPE, str(outside)
            archive.addfile(member, io.BytesIO())
    record = target.run(workdir=".", run=witness.job())
    assert (record["state"], "would be written outside" in record["message"]) == ("failed", True)
    witness.check(starts=0)


@pytest.mark.parametrize("pattern", ["../outside/file", "a/../../outside", "/etc", "~/x", "link/file", "link/**"])
def test_include_reaches_nothing_outside_the_workdir(target, witness, outside, pattern):
    (target.folder / "link").symlink_to(outside)
    with pytest.raises(InvalidJob, match=r"does not lie inside|matches nothing"):
        target.submit(workdir=".", include=[pattern], run=witness.job())
    witness.check(starts=0)


def test_links_are_shipped_as_links_and_never_fetched_through(local_user, witness, outside):
    user = local_user
    (user.folder / "shipped").symlink_to(outside)
    (user.folder / "relative").symlink_to("../outside/file")
    body = f"""
        [ -L shipped ] && [ -L relative ]
        mkdir out; echo kept > out/model; ln -s model out/best
        ln -s {outside}/file out/absolute; ln -s {outside} out/folder; mkfifo out/pipe
        ln -s "$(realpath --relative-to=out {outside}/file)" $'out/up\\033c'
    """
    file = user.job(workdir=".", outputs=["**"], run=witness.job(body))
    user.jobyard("run", file)
    (snapshot,) = user.home.rglob("snapshots/*")
    with snapshots.read_folder(snapshot) as reader:
        assert {each.name: each.link for each in reader.members} == {
            "relative": "../outside/file",
            "shipped": str(outside),
        }

    warnings = user.jobyard("fetch", file, "-o", "results").stderr
    fetched = user.folder / "results" / user.name
    assert {path.name: path.read_bytes() for path in (fetched / "out").iterdir()} == dict.fromkeys(
        ["model", "best"], b"kept\n"
    )
    assert (warnings.count("was not fetched"), "\x1b" in warnings) == (6, False)

    shutil.rmtree(fetched / "out")
    (fetched / "out").symlink_to(outside)
    assert "would be written outside" in user.json("fetch", file, "-o", "results", exits=2)["error"]
    witness.check(starts=1, ends=1)


@pytest.mark.slow
def test_neither_a_name_nor_a_points_parameters_are_taken_for_a_path(local_user, witness, outside):
    user = local_user
    values = ["../../../../outside/job", str(outside), ".."]
    file = user.job(matrix={"P": values}, outputs=["made"], run=witness.job('echo "$P" > made'))
    user.jobyard("run", file)
    user.jobyard("fetch", file, "-o", "results")
    assert sorted(path.read_text().strip() for path in user.folder.glob(f"results/{user.name}/*/made")) == sorted(
        values
    )
    for name in ("..", "../../../outside/job", outside / "job"):
        user.jobyard("remove", name, "--purge", exits=2)
    witness.check(starts=3, ends=3)
