import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.memory import AUTO, climb, hog

POLLING = """
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherParams=OverMemoryKill
JobAcctGatherFrequency=task=1
PartitionName=small Nodes=ALL MaxMemPerNode=1700
"""


@pytest.mark.cluster(EXTRA_CONF=POLLING)
def test_a_job_that_slurm_kills_climbs_and_its_next_run_fits(login):
    fields = {"resources": AUTO, "retry": {"oom": 2}, "slurm": {"partition": "small"}}
    assert climb(login.run(run="true", **fields)) == [(1700, None)]

    fields["run"] = f'echo $SLURM_MEM_PER_NODE >> "$MARKS/ran"; {hog(850, 1000)}'
    record = login.run(**fields)
    assert (record["state"], climb(record)) == ("succeeded", [(768, "oom"), (1536, None)])
    record = login.run(**fields, again=True)
    ((size, reason),) = climb(record)
    assert (850 * 1.25 < size < 1400, reason) == (True, None)
    assert login.marked("ran") == ["768", "1536", str(size)]

    with pytest.raises(InvalidJob, match="auto does not go with"):
        login.submit(run="true", resources=AUTO, slurm={"mem_per_cpu": "1G"})
