"""A sweep is one of the scheduler's arrays."""

from support.batch import only_on, slow_elsewhere, slow_on_slurm
from support.metrics import check_a_sweep_of_gangs
from support.sweeps import COUNTED, most_at_once
from support.target import until
from support.waiting import eventually

SMALL = {"cpus": 1, "memory": "100M"}


@slow_on_slurm
def test_a_sweep_keeps_to_parallel_and_each_point_to_its_budget(login, scheduler):
    run = COUNTED.format(f'echo $N >> "$MARKS/ran"; {until("go")}') + '; [ $N != 3 ] || [ -e "$MARKS/ok" ]'
    job = {"run": run, "matrix": {"N": [0, 1, 2, 3]}, "parallel": 2, "retry": {"error": 1}, "resources": SMALL}
    login.submit(**job)
    login.await_marks("ran", 2)
    assert login.record()["counts"] == {"pending": 2, "running": 2, "succeeded": 0, "failed": 0, "cancelled": 0}
    login.mark("go")
    points = login.await_outcome()["points"]
    assert [(each["state"], each["attempt"]) for each in points] == [*[("succeeded", 1)] * 3, ("failed", 2)]
    assert most_at_once(login.marked("count")) == 2
    login.mark("ok")
    assert (login.run(**job)["state"], sorted(login.marked("ran"))) == ("succeeded", list("012333"))


@slow_on_slurm
def test_a_cancel_ends_the_points_that_run_and_those_that_wait(login, scheduler):
    login.submit(run='echo >> "$MARKS/ran"; sleep 600', matrix={"N": list(range(300))}, parallel=1, resources=SMALL)
    login.await_marks("ran")
    assert login.cancel()[0]["counts"]["cancelled"] == 300
    eventually(lambda: not scheduler.live(login.name))
    assert len(login.marked("ran")) == 1


@slow_elsewhere
def test_a_point_that_the_scheduler_ends_is_no_success(login, scheduler):
    run = """trap 'exit 0' TERM; echo >> "$MARKS/up"; [ $N = 0 ] || { sleep 300 & wait; }"""
    record = login.submit(run=run, matrix={"N": [0, 1]}, resources=SMALL)
    login.await_marks("up", 2)
    scheduler.cancel(f"{record['native_id']}_1")
    assert [point["state"] for point in login.wait()["points"]] == ["succeeded", "cancelled"]


@only_on("slurm", "gridengine")
@slow_elsewhere
def test_a_sweep_of_gangs_has_its_metrics(login):
    check_a_sweep_of_gangs(login, resources=SMALL)
