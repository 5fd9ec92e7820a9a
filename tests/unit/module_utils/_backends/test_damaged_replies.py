"""Replies of commands that have exited with 0, but which lack a field or hold a strange one."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.commands import Silence
from ansible_collections.jobyard.core.plugins.module_utils._backends.gridengine import cluster
from ansible_collections.jobyard.core.plugins.module_utils._backends.gridengine.dialect import GridEngineDialect
from ansible_collections.jobyard.core.plugins.module_utils._backends.htcondor import pool
from ansible_collections.jobyard.core.plugins.module_utils._backends.htcondor.dialect import HTCondorDialect
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm import limits
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm.dialect import SlurmDialect
from support.answers import NEXT, answering

QSTAT = "<job_list ><JB_job_number>7</JB_job_number><JB_name>a</JB_name>{}</job_list></job_info>"
PARTITION = f"PartitionName=main Default=YES{NEXT}"


@pytest.mark.parametrize(
    ("dialect", "printed"),
    [
        (GridEngineDialect, QSTAT.format("")),
        (GridEngineDialect, QSTAT.format("<state>r</state><tasks>t</tasks>")),
        (HTCondorDialect, '[{"JobyardTag": "jobyard:key", "ClusterId": 7}]'),
        (HTCondorDialect, '[{"JobyardTag": "jobyard:key:0:", "ClusterId": 7, "JobStatus": 2}]'),
        (HTCondorDialect, "[7]"),
        (HTCondorDialect, '{"error": "not now"}'),
    ],
)
def test_such_a_listing_is_no_answer(dialect, printed):
    with pytest.raises(Silence, match="does not answer"):
        answering(dialect, printed).listing(None)


@pytest.mark.parametrize(
    ("dialect", "printed", "ids"),
    [
        (GridEngineDialect, "==\ntaskid 1\nfailed 0\n==\ntaskid 2\n", ["7_1"]),
        (GridEngineDialect, "==\ntaskid 1\nfailed  \n==\nfailed 0\n", []),
        (HTCondorDialect, '[{"JobyardTag": "jobyard:key", "ClusterId": 7}]', []),
        (SlurmDialect, "7|FAILED\n7_3|FAILED\n__3|FAILED\n7_3_|FAILED\n", ["7", "7_3"]),
    ],
)
def test_such_a_record_of_accounting_counts_for_nothing(dialect, printed, ids):
    assert list(answering(dialect, printed).accounted(None, ["7"])) == ids


@pytest.mark.parametrize("slots", ["n1\n", "n1 Partitionable undefined\n"])
def test_such_a_slot_is_no_answer(slots):
    with pytest.raises(Silence, match="cannot read what condor_status"):
        answering(HTCondorDialect, NEXT.join(["RequestCpus=2", "300", "-900", "domain", slots])).request_for(
            {"name": "a"}
        )


@pytest.mark.parametrize(
    "printed", ["Default=YES", f"{PARTITION}Partitions=main", f"{PARTITION}Partitions=main RealMemory=6e"]
)
def test_such_a_node_or_partition_is_no_answer(printed):
    with pytest.raises(Silence, match="cannot read what scontrol"):
        limits.most_memory(answering(SlurmDialect, printed), {})


def test_a_queue_whose_entry_is_cut_short_is_left_out():
    entry = '<Queue-List><name>{}@n1</name><resource name="h_rt">00:10:00</resource>'
    printed = entry.format("cut") + entry.format("whole") + "</Queue-List>" + entry.format("last") * 2000
    assert cluster.queue_limits(answering(GridEngineDialect, printed)) == {"whole": "600"}


def test_why_a_node_is_drained_is_not_taken_for_its_memory():
    node = "NodeName=n1 RealMemory=8000 Partitions=main Reason=expected RealMemory=9000, found less"
    assert limits.most_memory(answering(SlurmDialect, PARTITION + node), {}) == 8000


def test_a_limit_that_is_no_number_is_no_limit():
    assert limits.exceeded(answering(SlurmDialect, "infinite|²"), None, "main", "1:00", 9) == {}


def test_a_slot_that_comes_while_the_pool_is_asked_is_no_reason_to_refuse():
    answers = NEXT.join(["domain", "", "n1", "300", "-900", "n1"])
    with pytest.raises(Silence, match="slots have just changed"):
        pool.places_for(answering(HTCondorDialect, answers), {}, {}, is_gang=False)


@pytest.mark.parametrize(("printed", "seconds"), [("90\n", 90), ("90\x1f", 90), ("-90\n", 0), ("undefined\n", 0)])
def test_a_young_collectors_time_is_read_whatever_follows_it(printed, seconds):
    assert pool.seconds_until_known(answering(HTCondorDialect, NEXT.join(["300", printed]))) == seconds
