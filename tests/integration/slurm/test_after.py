import pytest
from support.pipelines import (
    NOTE,
    await_alone,
    check_a_failure_fails_all_successors,
    steps,
)
from support.target import ending, until
from support.waiting import eventually

SMALL = {"cpus": 1, "memory": "100M"}


def test_a_step_waits_in_the_queue_through_retries_and_sweeps(login, slurm):
    prep, sweep, train = steps(login, "prep", "sweep", "train")
    wait = 'until [ -e "$MARKS/$JOB_ATTEMPT" ]; do sleep 0.1; done'
    prep.submit(run=f'{NOTE}; {wait}; [ "$JOB_ATTEMPT" = 3 ]', retry={"error": 5}, resources=SMALL)
    # Of its points, one needs a second attempt.
    sweep.submit(
        run=f"{NOTE}; [ $N -le $JOB_ATTEMPT ]",
        matrix={"N": [1, 2]},
        retry={"error": 1},
        after=[prep.name],
        resources=SMALL,
    )
    train.submit(run=NOTE, after=[prep.name, sweep.name], resources=SMALL)
    for attempt in (1, 2, 3):
        login.await_marks("ran", attempt)
        assert slurm.jobs(sweep.name, "%T") + slurm.jobs(train.name, "%T") == ["PENDING"] * 3
        login.mark(str(attempt))
    assert await_alone(train)["state"] == "succeeded"
    assert login.marked("ran") == ["prep"] * 3 + ["sweep"] * 3 + ["train"]


def test_a_failure_takes_all_successors_out_of_the_queue(login, slurm):
    _, *successors = check_a_failure_fails_all_successors(login)
    for step in successors:
        eventually(lambda step=step: slurm.jobs(step.name, "%T") == ["CANCELLED"])
        assert slurm.jobs(step.name, "%N") == []


def test_a_cancel_takes_successors_that_could_not_start_out_of_the_queue(login, slurm):
    prep, train = steps(login, "prep", "train")
    prep.submit(run="true", slurm={"hold": True})
    train.submit(run=NOTE, after=[prep.name], slurm={"hold": True})
    prep.cancel()
    assert (slurm.live(train.name), train.stored().read("outcome")["reason"]) == ([], "dependency")


@pytest.mark.cluster(MIN_JOB_AGE="2")
def test_the_records_decide_once_slurm_has_forgotten(login, slurm):
    good, bad, gone, late = steps(login, "good", "bad", "gone", "late")
    good.submit(run="true")
    bad.submit(run="exit 7")
    gone_id = gone.submit(run=until("never"), slurm={"hold": True})["native_id"]
    late_id = late.submit(run=NOTE, after=[gone.name], slurm={"hold": True})["native_id"]
    slurm.run("scancel", gone_id)
    eventually(lambda: not any(slurm.jobs(step.name) for step in (good, bad, gone)), timeout=200)
    slurm.run("scontrol", "release", late_id)
    assert ending(await_alone(late)) == ("failed", "dependency", None)
    assert ending(late.run(run=NOTE, after=[good.name, bad.name])) == ("failed", "dependency", None)
    assert late.run(run=NOTE, after=[good.name])["state"] == "succeeded"
    assert login.marked("ran") == ["late"]
