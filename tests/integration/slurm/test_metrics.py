import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.metrics import line, numbers


def test_a_batch_script_has_metrics_unless_its_tasks_would_share_the_file(login):
    (login.folder / "job.sh").write_text(f"#!/bin/bash\n#SBATCH --mem=100M\n{line(loss='$N')}\n")
    with pytest.raises(InvalidJob, match="metrics: the tasks of a job array"):
        login.submit(slurm={"script": "job.sh", "array": "0-1"}, metrics="m.json")
    assert numbers(login.run(slurm={"script": "job.sh"}, matrix={"N": [3, 4]}, metrics="m.json")) == [3, 4]
