import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.target import until


def test_what_slurm_refuses_or_would_never_start_cancels_nothing(login, slurm):
    login.submit(run=until("never"))
    refusals = {
        "invalid partition": {"slurm": {"partition": "gpuu"}},
        "allows 10:00 at most": {"slurm": {"partition": "short"}, "time": "1h"},
        "cannot be made": {"slurm": {"output": "/proc/logs/out"}},
    }
    for words, fields in refusals.items():
        with pytest.raises(InvalidJob, match=words):
            login.submit(run="true", if_active="replace", **fields)
    assert not login.stored().is_cancelled()
    assert len(slurm.jobs(login.name)) == 1
