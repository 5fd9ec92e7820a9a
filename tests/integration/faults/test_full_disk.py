"""The store on a small tmpfs that fills up."""

import contextlib
import errno
import itertools
import os
import re
import signal

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import NoSuchJob
from ansible_collections.jobyard.core.plugins.module_utils._operations import info
from ansible_collections.jobyard.core.plugins.module_utils._store import logs
from support.crashes import FORK
from support.namespaces import Namespace, tool
from support.target import ending, until
from support.user import User
from support.waiting import eventually
from support.witness import Witness

pytest_plugins = ["support.target"]

FULL = "the disk of its records on n1 is full"


class Disk:
    def __init__(self, path):
        self.path = path
        self._filler = path / "filler"

    def fill(self, but_pages=0):
        with self._filler.open("ab", buffering=0) as filler, pytest.raises(OSError, match="No space left"):
            while True:
                filler.write(bytes(1 << 20))
        os.truncate(self._filler, self._filler.stat().st_size - but_pages * os.sysconf("SC_PAGE_SIZE"))

    def use_up_inodes(self):
        self._filler.mkdir(exist_ok=True)
        with pytest.raises(OSError, match="No space left"):
            while True:
                (self._filler / os.urandom(8).hex()).touch()

    def free(self):
        self._filler.unlink()


@pytest.fixture
def disk(target):
    """It holds n1's store, in which a job called `other` has succeeded."""
    target.home().mkdir(parents=True)
    with contextlib.closing(Namespace("mnt")) as namespace, namespace.entered():
        tool("mount", "--make-rprivate", "/")
        tool("mount", "-t", "tmpfs", "-o", "size=12m,nr_inodes=400", "tmpfs", target.home())
        name, target.name = target.name, "other"
        target.run(run="true")
        target.name = name
        eventually(lambda: not target.processes())
        yield Disk(target.home())


def listed(target):
    return {record["name"]: record["state"] for record in target.call(info.all_jobs)["records"]}


def state_if_stuck_or_over(target):
    record = target.record()
    is_over = record["state"] not in ("pending", "running")
    if record["state"] == "failed":
        assert re.search("is full|No space left|interrupted", record["message"])
    return record["state"] if is_over or record["message"] == FULL else None


def errno_of_submit(target, job):
    """For a process of its own, since a submit counts as under way while its process lives."""
    try:
        target.submit(**job)
    except OSError as error:
        os._exit(error.errno)


def test_wherever_a_submit_runs_out_of_room_the_job_runs_once_when_there_is_room_again(target, disk, tmp_path):
    seen = set()
    for pages in itertools.count():
        target.name = f"job{pages}"
        witness = Witness(tmp_path / target.name)
        job = {"run": witness.job(), "secrets": ["TOKEN"], "secret_values": {"TOKEN": "hunter2"}}
        disk.fill(but_pages=pages)
        submitter = FORK.Process(target=errno_of_submit, args=(target, job))
        submitter.start()
        submitter.join()
        seen.add({0: "accepted", errno.ENOSPC: "refused"}[submitter.exitcode])
        with contextlib.suppress(NoSuchJob):
            seen.add(eventually(lambda: state_if_stuck_or_over(target)))
        assert listed(target)["other"] == "succeeded"
        disk.free()
        with contextlib.suppress(NoSuchJob):
            record = target.wait()
            assert (record["state"] == "succeeded") == bool(witness.ends()), record
        assert target.run(**job)["state"] == "succeeded"
        eventually(lambda: not target.processes())
        witness.check(starts=1, ends=1)
        if "succeeded" in seen:
            break
    assert "refused" in seen


@pytest.mark.parametrize("exit_code", [0, 3])
def test_a_job_whose_log_fills_the_disk_keeps_its_result(target, witness, disk, exit_code):
    record = target.run(run=witness.job("head -c 9M /dev/zero; echo last words") + f"exit {exit_code}")
    assert ending(record) == (("failed", "error", 3) if exit_code else ("succeeded", None, 0))
    assert "part of the log could not be written (No space left on device)" in record["message"]
    assert target.output().endswith(b"\0" * 1000 + b"last words\n")
    assert b"part of the log is missing here" in target.output("jobyard")
    assert listed(target)["other"] == "succeeded"
    witness.check(starts=1, ends=1)


def test_a_log_that_fills_the_disk_ends_in_whole_lines(target, disk):
    assert target.run(run="seq 1500000")["state"] == "succeeded"
    entries = target.stored().attempt(1).log.read_bytes().rpartition(b"could not be written\n")[2]
    numbers = list(map(int, b"".join(output for _, output in logs.decode(entries)).split()))
    assert len(numbers) > 5000 and numbers == list(range(1500001 - len(numbers), 1500001))


@pytest.mark.parametrize("parallel", [1, 4])
def test_a_sweep_that_uses_up_the_inodes_ends_and_says_so(target, disk, parallel):
    target.pool = 1
    for number in range(60):
        (target.folder / f"file{number}").touch()
    record = target.run(workdir=".", matrix={"A": list(range(30))}, parallel=parallel, run="true")
    assert (record["state"], record["reason"]) == ("failed", "error")
    assert "has no room for more data or more files" in record["message"]
    assert record["counts"]["succeeded"] and not record["counts"].get("running")
    eventually(lambda: not target.processes())
    disk.use_up_inodes()
    target.remove(purge=True)
    assert listed(target) == {"other": "succeeded"}


def test_the_log_goes_on_whole_when_there_is_room_again(target, witness, disk):
    body = f'[ $RANK = 1 ] || {{ {until("full")}; head -c 1M /dev/zero; echo >> "$MARKS/written"; }}; {witness.hold}'
    target.submit(procs=2, run=witness.job(body) + "[ $RANK = 0 ] || echo later")
    witness.await_starts(2)
    disk.fill(but_pages=1)
    target.mark("full")
    target.await_marks("written")
    assert (target.record()["state"], target.record()["message"]) == ("running", FULL)
    disk.free()
    witness.release()
    assert "part of the log could not be written" in target.wait()["message"]
    assert target.output("1") == b"later\n"
    witness.check(starts=2, ends=2)


def test_an_outcome_that_finds_no_room_is_kept_until_there_is(target, witness, disk):
    disk.fill(but_pages=20)  # Enough to start, and too little for a reserve.
    job = {"run": witness.held()}
    target.submit(**job)
    witness.await_starts()
    _, inner = target.supervisor()
    disk.fill()
    witness.release()
    eventually(lambda: not os.path.exists(f"/proc/{inner}"))
    record = target.submit(**job)
    assert (record["changed"], record["state"], record["message"]) == (False, "running", FULL)
    disk.free()
    assert ending(target.wait()) == ("succeeded", None, 0)
    witness.check(starts=1, ends=1)


@pytest.mark.parametrize("exhaust", ["fill", "use_up_inodes"])
def test_a_job_on_a_full_disk_can_be_cancelled_and_removed(target, witness, disk, exhaust):
    target.submit(run=witness.held())
    witness.await_starts()
    getattr(disk, exhaust)()
    assert target.cancel()[0]["state"] == "cancelled"
    witness.check(starts=1, ends=0)
    getattr(disk, exhaust)()
    target.remove()
    assert listed(target) == {"other": "succeeded"}


def test_a_loss_shows_although_it_cannot_be_written(target, witness, disk):
    target.submit(run=witness.held())
    witness.await_starts()
    os.kill(target.supervisor()[0], signal.SIGKILL)
    eventually(lambda: not target.processes())
    disk.fill()
    assert listed(target) == {"job": "failed", "other": "succeeded"}
    assert target.record()["message"] == f"the supervisor on n1 died ({FULL})"
    witness.check(starts=1, ends=0)


def test_the_command_says_that_the_disk_is_full(tmp_path, witness, disk):
    local_user = User(tmp_path / "laptop")
    disk.fill()
    file = local_user.job(run=witness.job())
    error = local_user.json("run", file, exits=4, JOBYARD_HOME=disk.path)["error"]
    assert "a disk or a quota is full" in error and "jobyard remove" in error
    witness.check(starts=0)


def test_an_upload_that_does_not_fit_leaves_nothing_behind(target, disk):
    (target.folder / "data").write_bytes(os.urandom(1 << 20))
    disk.fill(but_pages=100)
    with pytest.raises(OSError, match="No space left"):
        target.submit(workdir=".", run="true")
    assert list(target.home().glob("snapshots/*")) == []
    disk.free()
    assert target.run(workdir=".", run=f"cmp data {target.folder}/data")["state"] == "succeeded"


def test_without_room_to_copy_shared_files_apart_nothing_starts(target, disk):
    (target.folder / "data").write_bytes(os.urandom(1 << 20))
    job = {"workdir": ".", "run": 'echo >> "$MARKS/ran"; [ "$(stat -c %h data)" = 1 ]'}
    target.run(**job)
    eventually(lambda: not target.processes())
    disk.fill(but_pages=200)
    record = target.run(**job, again=True)
    assert (record["state"], len(target.marked("ran"))) == ("failed", 1) and "No space left" in record["message"]
    disk.free()
    record = target.run(**job)
    assert record["state"] == "succeeded", record["message"]
