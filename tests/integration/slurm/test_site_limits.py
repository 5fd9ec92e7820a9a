"""The limits of accounts, QOSs and partitions: sweeps that are over them, and jobs that can never start."""

import itertools
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._machine import processes
from ansible_collections.jobyard.core.plugins.module_utils._operations import following
from support.slurm import faulty, give, slurm_cluster
from support.sweeps import COUNTED, most_at_once
from support.target import until
from support.waiting import eventually

NOTED = 'echo $N >> "$MARKS/ran"'
GATED = f"{NOTED}; {until('go')}"
FROM_A_NODE = "grep -qz ^SLURMD_NODENAME= /proc/$PPID/environ"
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def accounting_slurm(tmp_path_factory):
    conf = "AccountingStorageEnforce=qos,limits\nMaxArraySize=6"
    with slurm_cluster(tmp_path_factory.mktemp("limits"), ACCOUNTING="1", EXTRA_CONF=conf) as cluster:
        yield cluster


@pytest.fixture
def slurm(accounting_slurm, tmp_path):
    give(tmp_path)
    yield accounting_slurm
    accounting_slurm.clear()


def limited(slurm, user="", account="", qos="", partition=None):
    """Make an account and a QOS with these limits, and perhaps a partition. Returns a job's `slurm` block."""
    name = f"lab{next(NUMBERS)}x"
    for change in (
        f"add qos {name} {qos}",
        f"add account {name} {account}",
        f"add user {slurm.user} account={name} qos=normal,{name} {user}",
    ):
        slurm.run("sacctmgr", "--immediate", *change.split())
    eventually(lambda: f"Account={name} UserName={slurm.user}" in slurm.run("scontrol", "show", "assoc_mgr"))
    if partition is None:
        return {"account": name, "qos": name}
    slurm.run("scontrol", "create", f"PartitionName={name}", "Nodes=n[1-2]", *partition.format(name).split())
    return {"account": name, "qos": "normal", "partition": name}


def sweep(count, place, run=NOTED, **fields):
    return {"run": run, "matrix": {"N": list(range(count))}, "resources": {"cpus": 1}, "slurm": place, **fields}


def ran(login):
    return sorted(map(int, login.marked("ran")))


def with_sbatch(login, script):
    login.variables["jobyard_env"]["PATH"] = faulty(login.path / "bin", "sbatch", f'{script}\nexec $REAL "$@"')


def other_job(slurm, place):
    return slurm.as_user("sbatch", "--parsable", "--hold", f"--account={place['account']}", "--wrap=true").strip()


def await_empty_queue(login):
    eventually(lambda: not login.slurm.live(login.name))


def follow(login):
    """As `jobyard wait` does."""
    question = {"run_path": str(login.stored().path), "cursor": None, "seen": None}
    eventually(
        lambda: (
            login.call(following.follow, runs=[question], timeout=0, is_waiting=True) and login.stored().has("outcome")
        ),
        timeout=200,
    )
    return login.record()


@pytest.mark.parametrize(
    ("limits", "name"),
    [
        ({"user": "MaxSubmitJobs=3"}, "AssocMaxSubmitJobLimit"),
        ({"account": "GrpSubmitJobs=3"}, "AssocGrpSubmitJobsLimit"),
        ({"qos": "MaxSubmitJobsPerUser=3"}, "QOSMaxSubmitJobPerUserLimit"),
        ({"qos": "MaxSubmitJobsPerAccount=3"}, "MaxSubmitJobsPerAccount"),
        ({"qos": "GrpSubmitJobs=3"}, "QOSGrpSubmitJobsLimit"),
        ({"qos": "MaxSubmitJobsPerUser=3", "partition": "QOS={}"}, "QOSMaxSubmitJobPerUserLimit"),
    ],
)
def test_a_sweep_over_a_limit_feeds_itself(login, slurm, limits, name):
    place = limited(slurm, **limits)
    with pytest.raises(AssertionError, match=name):
        slurm.as_user("sbatch", "--array=0-4", *(f"--{key}={value}" for key, value in place.items()), "--wrap=true")
    assert name in login.submit(check=True, **sweep(5, place))["request"]["verdict"]
    login.submit(**sweep(5, place, GATED))
    login.await_marks("ran", 3)
    record = login.record()
    assert (record["state"], record["counts"]["pending"]) == ("running", 2)
    assert all(name in each["message"] for each in (record, *record["points"][3:]))
    login.mark("go")  # They end together, each while the others still fill the queue.
    assert (login.await_outcome()["state"], ran(login)) == ("succeeded", list(range(5)))
    assert not login.stored().private.exists()


def test_a_sweep_within_the_limit_is_one_submit(login, slurm):
    with_sbatch(login, 'echo "$*" | head -1 >> "$MARKS/sbatch"')
    login.submit(**sweep(3, limited(slurm, user="MaxSubmitJobs=3")))
    assert (login.await_outcome()["state"], len(login.marked("sbatch"))) == ("succeeded", 1)


def test_pieces_span_arrays_and_keep_parallel_beside_other_jobs(login, slurm):
    place = limited(slurm, user="MaxSubmitJobs=8")
    other_job(slurm, place)
    login.submit(**sweep(9, place | {"clusters": "jobyard"}, COUNTED.format(NOTED), parallel=2))
    assert (login.await_outcome()["state"], ran(login)) == ("succeeded", list(range(9)))
    assert most_at_once(login.marked("count")) <= 2


@pytest.mark.parametrize("may_requeue", [True, False])
def test_a_point_gets_its_next_attempt_although_the_queue_is_full(login, slurm, may_requeue):
    place = limited(slurm, user="MaxSubmitJobs=2") | {"requeue": may_requeue}
    run = f"{NOTED}; case $N-$JOB_ATTEMPT in 0-1) exit 1;; 1-1) {until('go')};; esac"
    first = login.submit(**sweep(4, place, run, retry={"error": 1}))["native_id"]
    if may_requeue:
        eventually(lambda: login.stored().one_task(0).attempt(1).has("own-requeue"))
        slurm.restart(f"{first}_0")
    else:
        eventually(lambda: login.stored().one_task(0).attempt(1).has("left-to-feeder"))
        eventually(lambda: f"{first}_0" not in slurm.live(login.name))
        assert login.record()["counts"]["failed"] == 0
    login.mark("go")
    assert (login.await_outcome()["state"], ran(login)) == ("succeeded", [0, 0, 1, 2, 3])


def test_feeders_that_are_killed_or_told_nothing_run_no_point_twice(login, slurm):
    script = f"""
    if {FROM_A_NODE}; then
        said=$($REAL "$@") || exit
        if mkdir "$MARKS/killed"; then kill -KILL $PPID; exit; fi
        if mkdir "$MARKS/unclear"; then $REAL "$@"; echo "Socket timed out on send/recv operation" >&2; exit 1; fi
        echo $said; exit
    fi"""
    with_sbatch(login, script)
    login.submit(**sweep(9, limited(slurm, user="MaxSubmitJobs=4") | {"requeue": False}, f"{NOTED}; sleep 1"))
    eventually((login.marks / "unclear").exists)
    points = login.wait()["points"]
    succeeded = [number for number, point in enumerate(points) if point["state"] == "succeeded"]
    assert ran(login) == succeeded
    # A point may feed before it runs, and is then lost like any whose supervisor is killed.
    assert [point["reason"] for point in points if point["state"] != "succeeded"] in ([], ["lost"])


def test_readers_that_race_the_nodes_send_each_point_once(login, slurm):
    login.submit(**sweep(8, limited(slurm, user="MaxSubmitJobs=3")))
    with ThreadPoolExecutor() as readers:
        assert {record["state"] for record in readers.map(login.wait, [1, 1, 1])} == {"succeeded"}
    assert (ran(login), len(slurm.jobs(login.name))) == (list(range(8)), 8)


def test_a_reader_feeds_on_after_the_only_point_was_killed(login, slurm):
    run = f"{NOTED}; [ $N != 0 ] || {{ echo $SLURM_TASK_PID >> $MARKS/pid; {until('never')}; }}"
    login.submit(**sweep(3, limited(slurm, user="MaxSubmitJobs=2"), run, parallel=1))
    keeper = int(login.await_marks("pid")[0])
    processes.send([keeper, *processes.descendants([keeper])], signal.SIGKILL)
    await_empty_queue(login)
    assert [point["reason"] for point in login.wait()["points"]] == ["lost", None, None]
    assert ran(login) == [0, 1, 2]


@pytest.mark.slow
def test_a_point_that_slurm_ends_at_its_time_limit_still_feeds(login, slurm):
    run = f"{NOTED}; [ $N != 0 ] || {until('never')}"
    first = login.submit(**sweep(3, limited(slurm, user="MaxSubmitJobs=2") | {"time": "1"}, run, parallel=1))
    assert first["counts"]["pending"] >= 2
    assert [point["reason"] for point in login.await_outcome()["points"]] == ["timeout", None, None]


def test_a_sweep_whose_first_points_can_never_start_sends_no_more(login, slurm):
    place = limited(slurm, user="MaxSubmitJobs=3")
    other = other_job(slurm, place)
    login.submit(**sweep(4, place | {"dependency": f"afterok:{other}"}))
    slurm.run("scancel", other)
    record = login.wait()
    assert (record["counts"]["failed"], "DependencyNeverSatisfied" in record["message"], ran(login)) == (4, True, [])


def test_a_pipeline_with_a_fed_sweep_needs_no_controller(user, slurm):
    place = limited(slurm, user="MaxSubmitJobs=2")
    report = {"name": f"{user.name}-report", "run": 'echo report >> "$MARKS/ran"', "after": [user.name], "slurm": place}
    user.jobyard("run", user.jobs({"name": user.name, **sweep(3, place, GATED)}, report), "-d")
    (user.marks / "go").touch()
    eventually(lambda: "report" in user.marked("ran"))
    assert (sorted(user.marked("ran")[:3]), user.record("wait", report["name"])["state"]) == (list("012"), "succeeded")


def test_a_submitter_that_is_killed_after_the_first_piece_leaves_a_whole_sweep(login, slurm):
    script = f"""
    if [[ $* != *--test-only* ]] && ! {FROM_A_NODE} && [ ! -e "$MARKS/killed" ]; then
        $REAL "$@" && touch "$MARKS/killed" && kill -KILL $PPID; exit
    fi"""
    with_sbatch(login, script)
    with pytest.raises(ChildProcessError):
        login.submit(**sweep(4, limited(slurm, user="MaxSubmitJobs=2") | {"hold": True}))
    assert (login.marks / "killed").exists()
    record = login.record()
    assert (record["counts"]["pending"], len(slurm.live(login.name))) == (4, 2)
    slurm.run("scontrol", "release", record["native_id"])
    assert (login.await_outcome()["state"], ran(login)) == ("succeeded", list(range(4)))


def test_a_reader_feeds_in_the_submits_environment_where_nodes_may_not(login, slurm, monkeypatch):
    with_sbatch(login, f'if {FROM_A_NODE}; then echo "sbatch: error: Access/permission denied" >&2; exit 1; fi')
    monkeypatch.setenv("FLAVOUR", "first")
    before = os.umask(0o027)
    try:
        login.submit(
            **sweep(5, limited(slurm, user="MaxSubmitJobs=2"), f'{NOTED}; echo $FLAVOUR$(umask) >> "$MARKS/env"')
        )
    finally:
        os.umask(before)
    monkeypatch.setenv("FLAVOUR", "second")
    await_empty_queue(login)
    assert re.search("jobyard wait.*permission denied", login.record()["message"])
    assert (follow(login)["state"], ran(login)) == ("succeeded", list(range(5)))
    assert set(login.marked("env")) == {"first0027"}


def test_a_limit_of_one_needs_a_reader_and_says_so(login, slurm):
    assert "jobyard wait" in login.lead(**sweep(3, limited(slurm, user="MaxSubmitJobs=1")))["warning"]
    await_empty_queue(login)
    assert ran(login) == [0]
    assert "jobyard wait" in login.record()["points"][2]["message"]
    assert (follow(login)["state"], ran(login)) == ("succeeded", [0, 1, 2])


def test_without_any_room_a_sweep_is_refused(login, slurm):
    place = limited(slurm, user="MaxSubmitJobs=0")
    for check in (True, False):
        with pytest.raises(InvalidJob, match="AssocMaxSubmitJobLimit leaves no room"):
            login.submit(check=check, **sweep(3, place))
    assert not login.stored().private.exists()


@pytest.mark.parametrize("then", ["the other ends", "a reader comes", "scancel"])
def test_while_other_jobs_leave_one_place_a_requeued_job_keeps_it(login, slurm, then):
    place = limited(slurm, user="MaxSubmitJobs=2")
    other = other_job(slurm, place)
    first = login.submit(**sweep(2, place))["native_id"] + "_0"
    eventually(lambda: (slurm.shown(first)["Restarts"], slurm.shown(first)["JobState"]) == ("1", "PENDING"))
    if then == "the other ends":
        slurm.run("scancel", other)
        slurm.hurry(first)
    elif then == "a reader comes":
        login.record()
    else:
        slurm.run("scancel", f"--name={login.name}")
        login.record()
    expected = ("cancelled", [0]) if then == "scancel" else ("succeeded", [0, 1])
    assert (login.await_outcome()["state"], ran(login)) == expected


@pytest.mark.parametrize("how", ["cancel", "scancel", "scancel before the start"])
def test_a_cancel_ends_the_points_that_have_not_gone_out(login, slurm, how):
    place = limited(slurm, user="MaxSubmitJobs=2") | ({"begin": "now+1hour"} if "before" in how else {})
    record = login.submit(**sweep(5, place, GATED))
    started = [] if "before" in how else sorted(map(int, login.await_marks("ran", 2)))
    if how == "cancel":
        login.cancel()
    else:
        slurm.run("scancel", record["native_id"])
    record = login.wait()
    assert (record["state"], record["counts"]["cancelled"], ran(login)) == ("cancelled", 5, started)
    await_empty_queue(login)


def test_scancel_of_one_point_spares_the_others(login, slurm):
    first = login.submit(**sweep(4, limited(slurm, user="MaxSubmitJobs=2"), GATED))["native_id"]
    login.await_marks("ran", 2)
    slurm.run("scancel", f"{first}_1")
    eventually(lambda: login.stored().one_task(1).has("outcome"))
    login.mark("go")
    states = [point["state"] for point in login.await_outcome()["points"]]
    assert states == ["succeeded", "cancelled", "succeeded", "succeeded"]


def test_runs_before_and_after_a_fed_sweep_keep_their_order(login, slurm):
    place = limited(slurm, user="MaxSubmitJobs=3")
    name = login.name
    login.name = f"{name}-before"
    login.submit(run=f'{until("go")}; echo before >> "$MARKS/ran"', slurm=place)
    login.name = name
    login.submit(**sweep(4, place, after=[f"{name}-before"]))
    login.submit(**sweep(5, place, after=[f"{name}-before"], if_active="queue"))
    login.name = f"{name}-after"
    record = login.submit(run='echo after >> "$MARKS/ran"', slurm=place, after=[name])
    assert (record["state"], login.record()["state"], len(slurm.live(name))) == ("pending", "pending", 1)
    login.mark("go")
    assert login.await_outcome()["state"] == "succeeded"
    first, *points, added, last = login.marked("ran")
    assert (first, sorted(points), added, last) == ("before", list("0123"), "4", "after")


def test_a_replacement_takes_over_the_room(login, slurm):
    place = limited(slurm, user="MaxSubmitJobs=2")
    login.submit(**sweep(4, place, f'echo >> "$MARKS/old"; {until("never")}'))
    login.await_marks("old", 2)
    assert login.run(**sweep(3, place, if_active="replace"))["state"] == "succeeded"
    assert (login.record(1)["counts"]["cancelled"], len(login.marked("old")), ran(login)) == (4, 2, [0, 1, 2])


def test_without_room_for_a_spare_a_long_run_is_requeued(login, slurm):
    place = limited(slurm, user="MaxSubmitJobs=1")
    first = login.submit(run="[ $JOB_ATTEMPT = 2 ]", retry={"error": 1}, slurm=place)["native_id"]
    eventually(lambda: login.stored().attempt(1).has("own-requeue"))
    slurm.restart(first)
    record = login.await_outcome()
    assert (record["state"], record["attempt"], slurm.jobs(login.name)) == ("succeeded", 2, [first])


def why_it_ended(login, **job):
    try:
        record = login.run(run="true", **job)
    except InvalidJob as refusal:  # Slurm has given its reason in time.
        return str(refusal)
    assert record["state"] == "failed"
    return record["message"]


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"qos": "MinTRESPerJob=cpu=8"}, "QOSMinCpuNotSatisfied"),
        ({"qos": "MinTRESPerJob=gres/gpu=4"}, "QOSMinGRES"),
        ({"qos": "MaxTRESPerJob=cpu=2"}, "QOSMaxCpuPerJobLimit"),
        ({"qos": "MaxTRESPerNode=gres/gpu=1"}, "QOSMaxGRESPerNode"),
        ({"qos": "MaxTRESMinsPerJob=cpu=5"}, "QOSMaxCpuMinutesPerJobLimit"),
        ({"user": "MaxTRESPerJob=mem=100"}, "AssocMaxMemPerJob"),
        ({"user": "MaxTRESPerNode=cpu=2"}, "AssocMaxCpuPerNode"),
        ({"user": "MaxWall=1"}, "AssocMaxWallDurationPerJobLimit"),
        ({"partition": "AllowQos={}"}, "does not allow its QOS"),
        ({"partition": "DenyAccounts={}"}, "does not allow its account"),
    ],
)
def test_a_job_that_no_wait_would_help_ends(login, slurm, limits, reason):
    needs = {"resources": {"cpus": 4, "gpus": 2, "memory": "1G"}, "time": "10m"}
    said = why_it_ended(login, slurm=limited(slurm, **limits), **needs)
    assert re.search(f"can never start.*{reason}", said)
    await_empty_queue(login)


def test_a_job_over_a_lowered_memory_limit_ends(login, slurm):
    place = limited(slurm, partition="", user="MaxJobs=0")
    login.submit(run="true", resources={"memory": "1G"}, slurm=place)
    slurm.run("scontrol", "update", f"PartitionName={place['partition']}", "MaxMemPerNode=100")
    assert "can never start (MaxMemPerLimit)" in login.wait()["message"]


@pytest.mark.slow
def test_bad_constraints_lift_when_a_node_has_the_feature_again(login, slurm):
    def set_features(features):
        slurm.run("scontrol", "update", "NodeName=n1", f"AvailableFeatures={features}", f"ActiveFeatures={features}")

    set_features("fast")
    first = login.submit(run="true", slurm=limited(slurm) | {"constraint": "fast", "hold": True})["native_id"]
    set_features("slow")
    slurm.run("scontrol", "release", first)
    eventually(lambda: "BadConstraints" in login.record()["message"])
    assert login.record()["state"] == "pending"
    set_features("fast")
    assert login.wait()["state"] == "succeeded"


@pytest.mark.slow
def test_a_job_whose_reservation_has_ended_ends(login, slurm):
    place = limited(slurm)
    reservation = ["ReservationName=talk", "StartTime=now+1hour", "Duration=10", "Nodes=n1", f"Users={slurm.user}"]
    slurm.run("scontrol", "create", *reservation)
    login.submit(run="true", slurm=place | {"reservation": "talk", "hold": True})
    slurm.run("scontrol", "update", "ReservationName=talk", "StartTime=now", "EndTime=now+2")
    assert "its reservation" in login.wait()["message"]


def test_a_job_that_waits_for_its_users_other_jobs_is_left_to(login, slurm):
    place = limited(slurm, qos="MaxTRESPerUser=cpu=4")
    options = [f"--{key}={value}" for key, value in place.items()]
    other = slurm.as_user("sbatch", "--parsable", "--cpus-per-task=4", *options, "--wrap=sleep 300").strip()
    eventually(lambda: slurm.shown(other)["JobState"] == "RUNNING")
    login.submit(run="true", slurm=place)
    eventually(lambda: "QOSMaxCpuPerUserLimit" in login.record()["message"])
    slurm.run("scancel", other)
    assert login.wait()["state"] == "succeeded"


@pytest.mark.parametrize("limits", [{"qos": "MaxTRESPerJob=cpu=2"}, {"partition": "AllowQos={}"}])
def test_a_job_that_no_wait_would_help_replaces_nothing(login, slurm, limits):
    login.submit(run=until("never"), slurm=limited(slurm))
    needs = {"resources": {"cpus": 4, "gpus": 2, "memory": "1G"}, "time": "10m"}
    with pytest.raises(InvalidJob, match="can never start"):
        login.submit(run="true", if_active="replace", slurm=limited(slurm, **limits), **needs)
    assert not login.stored().is_cancelled()


def test_a_replacement_may_need_all_that_the_replaced_run_holds(login, slurm):
    job = {"slurm": limited(slurm, qos="MaxTRESPerUser=cpu=4"), "resources": {"cpus": 4}, "if_active": "replace"}
    login.submit(run=GATED, **job)
    login.await_marks("ran")
    assert login.run(run="true", time="5m", **job)["state"] == "succeeded"
