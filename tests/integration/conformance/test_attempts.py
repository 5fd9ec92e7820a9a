"""Runs that go on, and runs that wait for others, with no controller to help them."""

import pytest
from support.batch import slow_elsewhere, slow_on_slurm
from support.pipelines import (
    NOTE,
    await_alone,
    check_a_failure_fails_all_successors,
    check_pin_and_chdir_are_settled_in_turn,
    steps,
)
from support.target import until
from support.waiting import eventually

NOTE_ATTEMPT = 'echo $JOB_ATTEMPT >> "$MARKS/ran"'
SMALL = {"cpus": 1, "memory": "100M"}
SAVES = """\
import os, signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: (print("saved"), sys.exit(0)))
if os.environ["JOB_ATTEMPT"] == "1":
    time.sleep(600)
open(os.environ["JOB_DONE_FILE"], "w")
"""


@slow_on_slurm
def test_a_gang_is_warned_and_goes_on_through_its_limit(login):
    checkpoint = {"before": "35s", "signal": "USR1"}
    login.submit(
        run=["/usr/bin/python3", "-c", SAVES], nodes=2, time="40s", checkpoint=checkpoint, retry={"timeout": 1}
    )
    record = login.await_outcome()
    assert (record["state"], [attempt["reason"] for attempt in record["attempts"]]) == ("succeeded", ["timeout", None])
    assert [login.output(rank) for rank in "01"] == [b"saved\n"] * 2


@slow_elsewhere
def test_one_cancel_ends_the_chain(login, scheduler):
    login.submit(run=f"{NOTE_ATTEMPT}; [ $JOB_ATTEMPT != 1 ] || exit 75; sleep 600", retry={"timeout": 9, "lost": 9})
    login.await_marks("ran", 2)
    assert login.cancel()[0]["state"] == "cancelled"
    eventually(lambda: not scheduler.live(login.name))
    assert login.marked("ran") == ["1", "2"]


@slow_on_slurm
def test_later_runs_wait_for_every_attempt_of_those_before_them(login):
    first, second = steps(login, "first", "second")
    # Only the attempts after "go" count, since any number may time out while the others are being submitted.
    run = f"""{until("go")}; {NOTE}; [ "$(wc -l < "$MARKS/ran")" -ge 2 ] || sleep 600"""
    first.submit(run=run, time="3s", retry={"timeout": 50})
    second.submit(run=NOTE, after=[first.name])
    second.submit(run='echo queued >> "$MARKS/ran"', if_active="queue")
    login.mark("go")
    assert await_alone(second, 2)["state"] == "succeeded"
    assert login.marked("ran") == ["first", "first", "second", "queued"]


@pytest.mark.slow
def test_a_failure_fails_all_successors_and_they_leave_the_queue(login, scheduler):
    for step in check_a_failure_fails_all_successors(login):
        eventually(lambda step=step: not scheduler.live(step.name))


@slow_elsewhere
def test_pin_and_chdir_are_settled_in_the_turn(login):
    check_pin_and_chdir_are_settled_in_turn(login, {"procs": 2, "resources": SMALL}, {"nodes": 2, "resources": SMALL})


@pytest.mark.slow
def test_a_shorter_time_is_applied_to_an_active_run(login):
    job = {"run": f"{NOTE_ATTEMPT}; sleep 600"}
    login.submit(**job, time="1h")
    login.await_marks("ran")
    assert login.submit(**job, time="8s")["changed"]
    assert login.wait()["message"] == "reached its time limit of 8s"
