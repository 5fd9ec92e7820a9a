from concurrent.futures import ThreadPoolExecutor

import pytest
from support.promise import kill_at_once
from support.slurm import faulty
from support.target import ending, until
from support.waiting import eventually

NOTE_ATTEMPT = 'echo $JOB_ATTEMPT >> "$MARKS/ran"'
HANGS_ONCE = f"{NOTE_ATTEMPT}; [ $JOB_ATTEMPT = 2 ] || sleep 600"
SUBMITS_ONCE = 'mkdir "$MARKS/submitted" && exec $REAL "$@"; echo "sbatch: error: not from here" >&2; exit 1'


def alone(label, body):
    """Bash that notes when it begins and ends, so that an overlap shows."""
    return f'echo {label}$JOB_ATTEMPT >> "$MARKS/order"; trap \'echo end >> "$MARKS/order"\' EXIT; {body}'


def test_a_run_goes_on_through_its_limits_where_requeue_is_forbidden(login, slurm):
    run = 'echo "attempt $JOB_ATTEMPT"; echo >> count; [ $(wc -l < count) = 3 ] || sleep 600'
    login.submit(run=run, time="2s", retry={"timeout": 5}, slurm={"requeue": False})
    record = login.await_outcome()
    assert (record["state"], [attempt["reason"] for attempt in record["attempts"]]) == (
        "succeeded",
        ["timeout", "timeout", None],
    )
    assert [login.output(attempt=number) for number in (1, 2, 3)] == [b"attempt 1\n", b"attempt 2\n", b"attempt 3\n"]
    assert record["native_id"] == slurm.jobs(login.name)[2]


def test_slurms_own_limit_is_a_timeout(login, slurm):
    login.submit(run=f'trap "exit 0" TERM; {HANGS_ONCE}', retry={"timeout": 1}, slurm={"time": "1"})
    record = login.await_outcome()
    assert (record["state"], record["attempts"][0]["message"]) == ("succeeded", "reached Slurm's time limit")


def test_scancel_of_the_spare_job_ends_the_chain_after_this_attempt(login, slurm):
    login.submit(run=f"{NOTE_ATTEMPT}; {until('go')}; echo saved; exit 75", retry={"timeout": 9})
    login.await_marks("ran")
    slurm.run("scancel", slurm.live(login.name)[1])
    assert login.record()["state"] == "running"
    login.mark("go")
    assert (login.wait()["state"], login.output(), login.marked("ran")) == ("cancelled", b"saved\n", ["1"])


def test_a_failed_node_is_retried_as_lost_where_requeue_is_forbidden(login, slurm):
    login.submit(run=HANGS_ONCE, retry={"lost": 1}, slurm={"requeue": False})
    login.await_marks("ran")
    (node,) = login.record()["hosts"]
    slurm.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    record = login.await_outcome()
    assert (record["state"], record["attempts"][0]["reason"], login.marked("ran")) == ("succeeded", "lost", ["1", "2"])
    slurm.run("scontrol", "update", f"NodeName={node}", "State=RESUME")
    slurm.await_idle()


def test_a_run_goes_on_when_all_its_processes_are_killed(login, slurm):
    login.submit(run=HANGS_ONCE, retry={"lost": 1})
    login.await_marks("ran")
    kill_at_once(login.processes())
    record = login.await_outcome()
    assert (record["state"], record["attempts"][0]["reason"]) == ("succeeded", "lost")


@pytest.mark.parametrize(("budget", "state", "ran"), [(1, "succeeded", ["1", "2"]), (0, "failed", ["1"])])
def test_preemption_is_retried_as_lost(login, slurm, budget, state, ran):
    login.submit(run=HANGS_ONCE, retry={"lost": budget})
    login.await_marks("ran")
    slurm.preempt()
    record = login.await_outcome()
    assert (record["state"], record["attempts"][0]["message"], login.marked("ran")) == (state, "it was preempted", ran)


def test_a_step_that_exits_cleanly_in_the_grace_time_of_a_preemption_is_no_success(login, slurm, tmp_path):
    login.variables["jobyard_env"]["PATH"] = faulty(tmp_path / "bin", "squeue", 'sleep 1.5; $REAL "$@"')
    run = f"srun bash -c 'trap \"exit 0\" TERM; {HANGS_ONCE} & wait'"
    login.submit(run=run, retry={"lost": 1}, slurm={"partition": "gentle"})
    login.await_marks("ran")
    slurm.preempt()
    record = login.await_outcome()
    assert (record["state"], [each["message"] for each in record["attempts"]]) == (
        "succeeded",
        ["it was preempted", ""],
    )


def test_a_job_that_slurm_preempts_by_requeue_goes_on_under_its_id(login, slurm, tmp_path):
    login.variables["jobyard_env"]["PATH"] = faulty(tmp_path / "bin", "sbatch", SUBMITS_ONCE)
    number = login.submit(run=HANGS_ONCE, retry={"lost": 1}, slurm={"partition": "again"})["native_id"]
    login.await_marks("ran")
    slurm.preempt()
    eventually(lambda: login.stored().attempt(1).has("outcome"))
    slurm.restart(number)
    record = login.await_outcome()
    assert (record["state"], [each["reason"] for each in record["attempts"]]) == ("succeeded", ["lost", None])


def test_where_nodes_may_not_submit_the_job_is_requeued(login, slurm, tmp_path):
    login.variables["jobyard_env"]["PATH"] = faulty(tmp_path / "bin", "sbatch", SUBMITS_ONCE)
    number = login.submit(run=f"{NOTE_ATTEMPT}; [ $JOB_ATTEMPT = 2 ] || exit 75", retry={"timeout": 1})["native_id"]
    eventually(lambda: login.marked("ran") and slurm.jobs(login.name, "%T") == ["PENDING"])
    slurm.hurry(number)
    assert (login.await_outcome()["state"], login.marked("ran")) == ("succeeded", ["1", "2"])


def test_where_nodes_may_neither_submit_nor_requeue_the_run_says_so(login, slurm, tmp_path):
    login.variables["jobyard_env"]["PATH"] = faulty(tmp_path / "bin", "sbatch", SUBMITS_ONCE)
    record = login.run(run="exit 75", retry={"timeout": 1}, slurm={"requeue": False})
    assert ending(record) == ("failed", "timeout", 75)
    assert record["message"].endswith("no further attempt could be queued (sbatch: error: not from here)")


def test_a_queue_survives_racing_submits_and_a_cancelled_middle_run(login, slurm):
    login.submit(run=alone("first", until("go") + "; exit 1"), if_active="queue")
    with ThreadPoolExecutor(3) as pool:
        racers = list(pool.map(lambda name: login.submit(run=alone(name, "sleep 1"), if_active="queue"), "abc"))
    assert sorted(record["run_number"] for record in racers) == [2, 3, 4]
    kept = [name + "1" for _, name in sorted(zip((record["run_number"] for record in racers), "abc", strict=True))][1:]
    slurm.run("scancel", login.record(2)["native_id"])
    assert login.wait(2)["state"] == "cancelled"
    login.mark("go")
    assert login.wait(4)["state"] == "succeeded"
    assert login.marked("order") == ["first1", "end", kept[0], "end", kept[1], "end"]


def test_a_queued_run_waits_for_every_attempt_of_the_run_ahead(login):
    login.submit(run=alone("a", until("go") + "; sleep 1; [ $JOB_ATTEMPT = 3 ] || exit 75"), retry={"timeout": 2})
    login.await_marks("order")
    login.submit(run=alone("b", "true"), if_active="queue")
    login.mark("go")
    assert login.wait(2)["state"] == "succeeded"
    assert login.marked("order") == ["a1", "end", "a2", "end", "a3", "end", "b1", "end"]


def test_a_queued_run_that_is_started_too_early_steps_aside(login, slurm):
    login.submit(run=alone("a", until("go")))
    login.await_marks("order")
    early = login.submit(run=alone("b", "true"), if_active="queue")["native_id"]
    slurm.run("scontrol", "update", f"JobId={early}", "Dependency=")
    eventually(lambda: slurm.shown(early)["JobState"] == "COMPLETED")
    assert login.record(2)["state"] == "pending"
    login.mark("go")
    assert (login.wait(2)["state"], login.marked("order")) == ("succeeded", ["a1", "end", "b1", "end"])
