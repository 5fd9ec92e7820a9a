"""Output that is still on its way through another process when the job's script ends."""

import time

import pytest
from support.target import ending

pytest_plugins = ["support.target"]

WRITER = 'exec > >(sleep 1; cat > "$MARKS/written")'


@pytest.mark.parametrize("exit_code", [0, 3])
def test_a_writer_finishes_and_a_daemon_that_holds_its_pipe_does_not_delay_it(target, exit_code):
    target.variables["jobyard_timeouts"] = {"stop": "60s"}
    began = time.monotonic()
    assert target.run(run=f"{WRITER}; sleep 300 & echo result; exit {exit_code}")["exit_code"] == exit_code
    assert target.marked("written") == ["result"] and time.monotonic() - began < 40


def test_a_writer_finishes_before_a_benchmarks_check(target):
    target.variables["jobyard_timeouts"] = {"stop": "60s"}
    benchmark = {"runs": 1, "check": 'grep result "$MARKS/written"'}
    assert ending(target.run(run=f"{WRITER}; echo result", benchmark=benchmark)) == ("succeeded", None, 0)


def test_a_writer_that_never_ends_is_stopped_and_the_log_says_so(target):
    assert ending(target.run(run="exec > >(sleep 300); sleep 0.5")) == ("succeeded", None, 0)
    assert b"was stopped unfinished" in target.output("jobyard")


def test_a_running_program_that_reads_a_pipe_is_told_of_a_cancel_at_once(target):
    target.variables["jobyard_timeouts"] = {"stop": "60s"}
    target.submit(run='true | { echo >> "$MARKS/started"; sleep 300; }')
    target.await_marks("started")
    began = time.monotonic()
    assert target.cancel()[0]["state"] == "cancelled" and time.monotonic() - began < 40
