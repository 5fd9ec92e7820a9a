import os
import signal
import threading

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm.backend import Slurm
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob, Unreachable
from ansible_collections.jobyard.core.plugins.module_utils._store import files
from support.slurm import faulty, give
from support.target import ending, until
from support.waiting import eventually

ONCE = 'echo >> "$MARKS/ran"'


def test_a_job_that_was_accepted_although_sbatch_timed_out_is_adopted(login, slurm, tmp_path):
    controller = int((slurm.path / "run/slurmctld.pid").read_text())
    login.variables["jobyard_env"]["PATH"] = faulty(
        tmp_path / "bin", "sbatch", '$REAL "$@" 2> >(tee "$MARKS/said" >&2)'
    )

    def thaw():
        try:
            login.await_marks("said")
        finally:
            os.kill(controller, signal.SIGCONT)

    os.kill(controller, signal.SIGSTOP)
    threading.Thread(target=thaw).start()
    record = login.submit(run=ONCE)
    assert "Socket timed out" in "".join(login.marked("said"))
    assert [record["native_id"]] == slurm.jobs(login.name)
    assert (login.wait()["state"], login.submit(run=ONCE)["changed"], len(login.marked("ran"))) == (
        "succeeded",
        False,
        1,
    )


def test_the_trace_of_a_refusal_is_not_adopted(login, slurm, tmp_path):
    lost_answer = '$REAL "$@" 2>/dev/null; echo "sbatch: error: Socket timed out on send/recv" >&2; exit 1'
    login.variables["jobyard_env"]["PATH"] = faulty(tmp_path / "bin", "sbatch", lost_answer)
    with pytest.raises(Unreachable, match="Submit it again"):
        login.submit(run="true", resources={"gpus": 9})
    assert slurm.jobs(login.name, "%T/%r") == ["FAILED/BadConstraints"]


def test_a_reader_does_not_cancel_a_job_that_is_just_ending(login, slurm, tmp_path):
    reader = login.backend()
    slow = f'echo >> "$MARKS/ending"; {until("read")}'
    login.variables["jobyard_env"]["PATH"] = faulty(tmp_path / "bin", "scancel", slow)
    login.submit(run="true", retry={"lost": 1})
    login.await_marks("ending")
    (login.stored().path / "outcome.json").unlink()  # As between the attempt's outcome and the run's.
    assert login.as_user(lambda: reader.poll([login.stored()]))[0]["state"] == "succeeded"
    login.mark("read")
    eventually(lambda: not slurm.live(login.name))
    assert slurm.jobs(login.name, "%T") == ["COMPLETED", "CANCELLED"]


def test_an_old_listing_ends_no_job_that_has_come_by_the_same_id(login, slurm):
    number = login.submit(run="true", slurm={"hold": True})["native_id"]
    listing = login.home() / "listings/slurm-jobyard/own/listing.json"
    listing.parent.mkdir(parents=True)
    files.replace(listing, {"jobs": [[number, "CANCELLED"]]})
    give(login.home())
    (status,) = login.as_user(lambda: Slurm(login.site(), is_following=True).poll([login.stored()]))
    assert status == {"state": "pending", "message": f"in Slurm's queue as job {number} (JobHeldUser)"}


@pytest.mark.parametrize(
    "wrapper", ['echo "Balance:"; echo 1234; $REAL "$@"', '$REAL "$@" >/dev/null', 'echo hello; $REAL "$@"; echo bye']
)
def test_a_site_may_wrap_sbatch(login, slurm, tmp_path, wrapper):
    login.variables["jobyard_env"]["PATH"] = faulty(tmp_path / "bin", "sbatch", wrapper)
    assert [login.submit(run="true", slurm={"hold": True})["native_id"]] == slurm.jobs(login.name)


def test_without_slurmctld_nothing_is_invented(login, slurm):
    login.submit(run=f"{ONCE}; {until('go')}; exit 5")
    login.await_marks("ran")
    name = login.name
    with slurm.without_controller():
        record = login.record()
        assert record["state"] == "unknown"
        assert "Slurm does not answer" in record["message"]
        login.name += "-new"
        with pytest.raises(Unreachable, match="Unable to contact slurm controller"):
            login.submit(run="true")
        login.name = name
        login.mark("go")
        eventually(lambda: login.stored().has("outcome"))
        assert ending(login.record()) == ("failed", "error", 5)
    login.name += "-new"
    assert login.run(run="true")["state"] == "succeeded"


def test_a_cancel_needs_no_slurmctld(login, slurm):
    login.submit(run=f"{ONCE}; sleep 600", retry={"lost": 1})
    login.await_marks("ran")
    with slurm.without_controller():
        assert login.cancel()[0]["state"] == "cancelled"
    eventually(lambda: not slurm.live(login.name))
    assert len(login.marked("ran")) == 1


def test_accounting_is_asked_once_for_all_the_tasks_that_have_left_the_queue(login, slurm, tmp_path):
    login.variables["jobyard_env"]["PATH"] = faulty(tmp_path / "bin", "sacct", 'echo >> "$MARKS/asked"; $REAL "$@"')
    number = login.submit(run="true", slurm={"array": "0-49", "hold": True})["native_id"]
    slurm.run("scancel", f"{number}_[1-49]")
    assert [point["state"] for point in login.record()["points"]] == ["pending"] + ["cancelled"] * 49
    assert len(login.marked("asked")) == 1


@pytest.mark.cluster(MIN_JOB_AGE="2", ACCOUNTING="0")
@pytest.mark.slow
def test_outcomes_outlive_slurms_memory(login, slurm):
    jobs = {
        "good": {"run": "true"},
        "bad": {"run": "exit 137"},
        "running": {"run": f'trap "" TERM; {ONCE}; sleep 600'},  # Slurm's KILL takes the supervisor too.
        "pending": {"run": "true", "slurm": {"hold": True}},
    }
    for login.name, fields in jobs.items():
        login.submit(**fields)
    login.await_marks("ran")
    slurm.run("scancel", *slurm.jobs("running,pending"))
    eventually(lambda: not slurm.jobs(",".join(jobs)), timeout=200)
    endings = {}
    for login.name in jobs:
        endings[login.name] = ending(login.record())
    assert endings == {
        "good": ("succeeded", None, 0),
        "bad": ("failed", "error", 137),
        "running": ("cancelled", None, None),
        "pending": ("cancelled", None, None),
    }


@pytest.mark.cluster(ACCOUNTING="1", EXTRA_CONF="AccountingStorageEnforce=qos,limits")
def test_a_qos_may_lift_a_partitions_limits_or_set_its_own(login, slurm):
    for change in (
        "add qos long Flags=PartitionTimeLimit,PartitionMaxNodes",
        "add qos brief MaxWall=1",
        "add account lab",
        f"add user {slurm.user} account=lab qos=normal,long,brief",
    ):
        slurm.run("sacctmgr", "--immediate", *change.split())
    place = {"partition": "short", "account": "lab"}
    eventually(lambda: "long" in slurm.run("scontrol", "show", "assoc_mgr"))
    assert login.run(run="true", time="1h", nodes=2, slurm={**place, "qos": "long"})["state"] == "succeeded"
    with pytest.raises(InvalidJob, match="PartitionTimeLimit"):
        login.submit(run="false", time="1h", slurm={**place, "hold": True})
    try:
        said = login.run(run="false", time="5m", slurm={**place, "qos": "brief"})["message"]
    except InvalidJob as refusal:  # Slurm has given its reason in time.
        said = str(refusal)
    assert "QOSMaxWallDurationPerJobLimit" in said


@pytest.mark.cluster(MIN_JOB_AGE="2", ACCOUNTING="1")
def test_accounting_tells_what_the_queue_has_forgotten(login, slurm):
    done = login.run(
        run="echo $TOKEN; exit 4",
        nodes=2,
        secrets=["TOKEN"],
        secret_values={"TOKEN": "s3cret"},
        slurm={"clusters": "jobyard"},
    )
    assert ending(done) == ("failed", "error", 4)
    assert login.stored().attempt(1).read("claim")["receipt"] == login.stored().read("receipt")
    missed = login.submit(run="true", slurm={"hold": True, "deadline": "now+70", "time": "1"})["native_id"]
    slurm.run("scontrol", "update", f"JobId={missed}", "StartTime=now+30")
    slurm.run("scontrol", "release", missed)
    eventually(lambda: not slurm.jobs(login.name), timeout=200)
    assert login.record()["message"] == "missed its deadline in Slurm"
    stored = slurm.run("sacct", "-nP", "-j", done["native_id"], "-o", "State,ExitCode,Comment,SubmitLine")
    assert stored.startswith("FAILED|4:0|")
    assert "s3cret" not in stored
