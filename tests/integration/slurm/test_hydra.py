import pytest
from support.hydra_app import assert_the_files_come_back


@pytest.mark.slow
def test_jobs_run_on_slurm_and_their_files_come_back(user):
    assert_the_files_come_back(user, target="slurm", time="5m", **{"resources.cpus": 1, "slurm.partition": "short"})
