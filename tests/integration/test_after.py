"""`after` on one host, without Ansible."""

import os
import signal

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.pipelines import NOTE, await_alone, check_a_failure_fails_all_successors, steps
from support.target import ending, until

pytest_plugins = ["support.target"]


def test_a_step_waits_for_all_and_runs_again_only_if_one_of_them_has(target):
    prep, sweep, train = steps(target, "prep", "sweep", "train")
    job = {"run": NOTE, "after": [prep.name, sweep.name], "nodes": 2}
    prep.submit(run=f'{until("prep")}; {NOTE}; [ "$JOB_ATTEMPT" = 2 ]', retry={"error": 1})
    sweep.submit(run=f"{until('sweep')}; {NOTE}", matrix={"N": [1, 2]})
    assert train.submit(**job)["changed"]
    target.mark("prep")
    prep.wait()
    assert (train.submit(**job)["changed"], train.record()["message"]) == (False, f"waiting for {sweep.name}")
    prep.remove()  # Its success still counts.
    target.mark("sweep")
    assert await_alone(train)["state"] == "succeeded"
    assert target.marked("ran") == ["prep", "prep", "sweep", "sweep", "train", "train"]

    with pytest.raises(InvalidJob, match=f'there is no job "{prep.name}" on n1'):
        train.submit(**job)
    prep.run(run="true")
    assert (train.run(**job)["run_number"], train.submit(**job)["changed"]) == (2, False)


def test_a_failure_fails_all_successors_and_any_that_come_later(target):
    first, _, third = check_a_failure_fails_all_successors(target)
    assert ending(third.submit(run=NOTE, after=[first.name])) == ("failed", "dependency", None)


@pytest.mark.parametrize("end", ["cancel", "kill"])
def test_a_predecessor_that_never_finishes_is_no_success(target, end):
    prep, train, spare = steps(target, "prep", "train", "spare")
    prep.submit(run=f"{NOTE}; {until('never')}")
    for step in (train, spare):
        step.submit(run=NOTE, after=[prep.name])
    target.await_marks("ran")
    assert (spare.cancel()[0]["state"], prep.record()["state"]) == ("cancelled", "running")
    if end == "cancel":
        prep.cancel()
    else:
        for pid in prep.supervisor():
            os.kill(pid, signal.SIGKILL)
    assert ending(await_alone(train)) == ("failed", "dependency", None)
    assert target.marked("ran") == ["prep"]
