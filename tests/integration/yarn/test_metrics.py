import pytest
from support.metrics import check_a_sweep_of_gangs, line


def test_a_sweeps_metrics_come_out_of_scratch_space(edge):
    check_a_sweep_of_gangs(edge, resources={"memory": "256M"})


@pytest.mark.slow
def test_a_jobs_metrics_are_those_of_its_last_attempt(edge):
    run = f"{line(loss='$JOB_ATTEMPT')}; [ $JOB_ATTEMPT = 2 ]"
    record = edge.run(run=run, retry={"error": 1}, metrics="m.json", resources={"memory": "256M"})
    assert (record["metrics"], record["metrics_message"]) == ({"loss": 2}, "")
