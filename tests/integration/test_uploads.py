"""A submit sends and stores only what has changed, and every stored snapshot is whole by itself."""

import random
import shutil
import tarfile

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import SnapshotNeeded
from ansible_collections.jobyard.core.plugins.module_utils._machine import disk
from ansible_collections.jobyard.core.plugins.module_utils._operations import comparing, payload, removal
from ansible_collections.jobyard.core.plugins.module_utils._runtime import frames
from ansible_collections.jobyard.core.plugins.module_utils._store import assembling, snapshots
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Store
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.loading import from_mapping
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.packing import Holdings, Packer
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile.snapshot import take_snapshot
from support.crashes import END, FORK, each_kill
from support.engine import Play

pytest_plugins = ["support.target"]

MB = 10**6


class Project:
    """Some 7 MB: many small files, a large binary one and a large text."""

    def __init__(self, target):
        self.target, self.folder, self.store = target, target.folder, Store(str(target.home()))
        source = random.Random(0)
        (self.folder / "src").mkdir()
        for number in range(100):
            (self.folder / f"src/{number}").write_bytes(source.randbytes(10_000))
        (self.folder / "weights").write_bytes(source.randbytes(3 * MB))
        (self.folder / "table").write_text("".join(f"{source.getrandbits(96):x}\n" for _ in range(120_000)))
        (self.folder / "empty").touch()

    def edit(self, name="src/0"):
        """Put a line in near the top, which moves all that follows."""
        content = (self.folder / name).read_bytes()
        (self.folder / name).write_bytes(content[:100] + b"a new line\n" + content[100:])

    def run(self, name="job", before_request=lambda message: None):
        """Through the engine. The job fails unless it has got the project's files. Notes the bytes sent."""
        play, self.sent = Play(self.target), 0
        request = play.request

        def counted(message, *others):
            self.sent += sum(len(frame.packed()) for frame in frames.of_message(0, message))
            before_request(message)
            return request(message, *others)

        play.request = counted
        job = {"name": name, "target": "n1", "workdir": ".", "run": f"diff -r -x .jobyard . {self.folder}"}
        (record,) = play.run(job).records
        return record

    def remove(self, name):
        return self.target.call(removal.remove, name=name, purge=True)["disk"][-1]

    def stored_bytes(self):
        return disk.size_of([self.store.path / "snapshots"])

    def upload(self):
        """The digest of the files as they are now, and what the engine would send for it."""
        self.store.create()
        snapshot = take_snapshot(from_mapping({"name": "job", "run": "true", "workdir": "."}, str(self.folder)))
        held = self.target.call(comparing.bases)

        def lacking(digests):
            return self.target.call(comparing.lacking, bases=held["bases"], digests=digests)["digests"]

        archive = Packer(snapshot, self.target.path).archive(Holdings(held["bases"], held["pages"], lacking))
        return snapshot["digest"], archive

    def install(self):
        digest, archive = self.upload()
        payload.install_snapshot(self.store, digest, archive)
        return digest

    def contents(self):
        paths = [path for path in self.folder.rglob("*") if path.is_file()]
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths}

    def stored(self, digest):
        with snapshots.archive(self.store, digest) as path, tarfile.open(path) as archive:
            return {member.name: archive.extractfile(member).read() for member in archive}


@pytest.fixture
def project(target):
    return Project(target)


@pytest.mark.parametrize("name", ["src/0", "weights", "table"])
def test_an_edit_sends_and_stores_little_whichever_file_it_is_in(project, name):
    assert project.run()["state"] == "succeeded"
    assert project.sent > 5 * MB
    before = project.stored_bytes()
    project.edit(name)
    assert project.run()["state"] == "succeeded"
    assert project.sent < MB / 2 and project.stored_bytes() - before < MB / 2


def test_a_moved_file_is_not_sent_again_even_for_another_job(project):
    project.run()
    (project.folder / "weights").rename(project.folder / "src/renamed")
    assert project.run("other")["state"] == "succeeded"
    assert project.sent < MB / 20


def test_a_removal_frees_what_no_snapshot_needs_and_leaves_the_others_whole(project):
    project.run("first")
    project.edit()
    project.run("second")
    row = project.remove("first")
    assert row["freed_bytes"] < MB < 5 * MB < row["kept_bytes"]
    (left,) = (project.store.path / "snapshots").iterdir()
    assert project.stored(left.name) == project.contents()
    assert project.remove("second")["freed_bytes"] > 5 * MB
    assert list((project.store.path / "snapshots").iterdir()) == []


def test_a_snapshot_that_needs_little_of_a_pack_does_not_keep_it_alive(project):
    project.run("first")
    for name in ("weights", "table"):
        (project.folder / name).unlink()
    assert project.run("second")["state"] == "succeeded"
    assert project.sent < MB / 20
    project.remove("first")
    assert project.stored_bytes() < 1.2 * MB


def test_many_edits_leave_a_snapshot_with_few_packs(project):
    for number in range(25):
        project.edit(f"src/{number}")
        digest = project.install()
    assert len(snapshots.packs_in(project.store.snapshot_folder(digest))) <= 18
    assert project.stored(digest) == project.contents()


@pytest.mark.parametrize("number", [2, 3, 4])
def test_a_removal_between_any_two_requests_costs_only_a_full_upload(project, number):
    """They are a submit, the question for bases, that for files, and the submit with its archive."""
    project.run("first")
    project.edit()
    seen = []

    def remove_once(message):
        seen.append(message["operation"])
        if len(seen) == number:
            project.remove("first")

    assert project.run("second", remove_once)["state"] == "succeeded"
    assert project.sent > 5 * MB


@pytest.mark.parametrize("step", ["packs_of", "_worth_sharing", "_copy"])
def test_a_base_that_goes_during_the_assembly_leaves_a_whole_snapshot_or_none(project, monkeypatch, step):
    base = project.store.snapshot_folder(project.install())
    for name in ("weights", "table") if step == "_copy" else ():
        (project.folder / name).unlink()
    project.edit()
    digest, archive = project.upload()
    real = getattr(assembling, step)
    monkeypatch.setattr(assembling, step, lambda *arguments: shutil.rmtree(base) or real(*arguments))
    if step == "packs_of":
        with pytest.raises(SnapshotNeeded):
            payload.install_snapshot(project.store, digest, archive)
        assert list(base.parent.iterdir()) == []
    else:
        payload.install_snapshot(project.store, digest, archive)
        assert not base.exists() and project.stored(digest) == project.contents()


def test_an_upload_that_is_killed_at_any_step_is_stored_whole_or_not_at_all(project):
    base, before = project.install(), project.contents()
    project.edit()
    digest, archive = project.upload()
    folder, steps = project.store.snapshot_folder(digest), []
    for step in each_kill(lambda _: lambda: payload.install_snapshot(project.store, digest, archive)):
        steps.append(step.split()[0])
        assert folder.exists() == (step == END)
    assert "os.link" in steps
    assert (project.stored(base), project.stored(digest)) == (before, project.contents())


def test_racing_uploads_leave_one_snapshot(project):
    base = project.install()
    project.edit()
    digest, archive = project.upload()
    folder, barrier = project.store.snapshot_folder(digest), FORK.Barrier(4)

    def upload():
        barrier.wait()
        assembling.assemble(project.store, archive, folder)

    rivals = [FORK.Process(target=upload) for _ in range(4)]
    for rival in rivals:
        rival.start()
    assert [rival.join() or rival.exitcode for rival in rivals] == [0] * 4
    assert {path.name for path in folder.parent.iterdir()} == {base, digest}
    assert project.stored(digest) == project.contents()


def test_damage_in_a_shared_pack_starts_nothing_and_the_next_submit_mends_it(project):
    project.run("first")
    (pack,) = project.store.path.glob("snapshots/*/*.pack")
    with pack.open("r+b") as file:
        file.seek(2 * MB)
        file.write(b"damage")
    project.edit()
    failed = project.run("second")
    assert failed["state"] == "failed" and "was damaged" in failed["message"]
    assert project.run("second")["state"] == "succeeded"
