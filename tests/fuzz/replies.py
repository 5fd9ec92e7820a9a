"""What Slurm, Grid Engine, HTCondor, YARN and PaddleCloud's client answer."""

import io
import json
import math
import re
from collections import defaultdict
from contextlib import suppress

from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.commands import Silence
from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.queue import by_task
from ansible_collections.jobyard.core.plugins.module_utils._backends.gridengine import cluster
from ansible_collections.jobyard.core.plugins.module_utils._backends.gridengine.dialect import GridEngineDialect
from ansible_collections.jobyard.core.plugins.module_utils._backends.htcondor.dialect import HTCondorDialect
from ansible_collections.jobyard.core.plugins.module_utils._backends.paddlecloud.replies import Reply
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm import (
    arrays,
    detection,
    endings,
    limits,
    settings,
    time_limits,
)
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm.dialect import SlurmDialect
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn import endings as yarn_endings
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.resource_manager import ResourceManager
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob, Unreachable
from support.answers import NEXT, answering

from . import Impossible, Target

TARGET = Target()
TYPES = defaultdict(set)  # By a key of the seeds' JSON.


def printed(data):
    text = data.decode(errors="replace")
    if re.search(r"\d{21}", text):
        raise Impossible("Schedulers count in 64 bits.")
    for part in text.split(NEXT):
        if part.count("[") + part.count("{") > 300:
            raise Impossible("Nothing is nested that deeply.")
        with suppress(ValueError):
            json.loads(part, object_pairs_hook=check_types)
    return text


def types_in(value):
    return {list, *((list, type(each)) for each in value)} if isinstance(value, list) else {type(value)}


def check_types(pairs):
    if any(key in TYPES and types_in(value) - TYPES[key] for key, value in pairs):
        raise Impossible("A release may add or drop a key, but does not change its type.")
    return dict(pairs)


def as_json(*documents):
    def note_types(pairs):
        for key, value in pairs:
            TYPES[key] |= types_in(value)
        return dict(pairs)

    json.loads(json.dumps(documents), object_pairs_hook=note_types)
    return NEXT.join(map(json.dumps, documents))


def slurm(data):
    return answering(SlurmDialect, printed(data))


def grid_engine(data):
    return answering(GridEngineDialect, printed(data))


def htcondor(data):
    return answering(HTCondorDialect, printed(data))


def check_listing(dialect, listing):
    assert sum(map(len, by_task(listing).values())) == len(listing)
    for job_id, job in listing.items():
        assert job_id == job.id
        outcome = dialect.interruption(job, 0)
        assert outcome is None or outcome["state"] in ("failed", "cancelled"), "only a supervisor reports a success"


@TARGET.parser(
    "CLUSTER: other\n7|N/A|COMPLETING|TimeLimit|0|N/A|main|9:58|1700000000|(null)\n"
    "8|3|PENDING|QOSMaxWallDurationPerJobLimit|2|None|main|1:00|1800000000|a|b jobyard:key:0:\n"
    "9|N/A|PENDING|Reservation night was deleted|0|1735725600|a,b|UNLIMITED|N/A|\n"
)
def squeue(data):
    dialect = slurm(data)
    listing = dialect.listing(None)
    check_listing(dialect, listing)
    assert all(job.state == "PENDING" for job in listing.values() if endings.why_hopeless(job))


@TARGET.parser("7|COMPLETED\n8_3|CANCELLED by 1000\n8_[4-9%2]|PENDING\n9+0|OUT_OF_MEMORY\n")
def sacct(data):
    dialect = slurm(data)
    listing = dialect.accounted(None, ["7"])
    check_listing(dialect, listing)
    assert not any(job.is_live for job in listing.values())


@TARGET.parser("partition|gpu*|up|2-00:00:00|3|gpu:a100:4(S:0-1),tmpfs:100G\n", "10:00|1-4\n", "7|1-00:00:00|5:03|\n")
def slurms_limits(data):
    assert all(each.summary() for each in detection.partitions_in(printed(data)).values())
    limits.exceeded(slurm(data), None, "main", "1:00:00", 2)
    assert all(limit > 0 and 0 <= used < math.inf for limit, used in time_limits.usages(slurm(data), None, []).values())


@TARGET.parser(
    "PartitionName=main Default=YES GraceTime=10 MaxMemPerNode=4000\nPartitionName=big MaxMemPerNode=UNLIMITED"
    f"{NEXT}NodeName=n1 RealMemory=8000 MemSpecLimit=500 Partitions=main,big Reason=low memory [root@2030-01-01]\n",
    refusal=(InvalidJob, Silence),
)
def slurms_nodes(data):
    limits.most_memory(slurm(data), {})


@TARGET.parser(
    "KillWait = 30 sec\nMaxArraySize = 1001\nSchedulerParameters = max_array_tasks=500\nPreemptType = preempt/qos\n"
    f"ProctrackType = proctrack/pgid{NEXT}PartitionName=main Default=YES GraceTime=10{NEXT}normal|00:10:00\n"
)
def slurms_settings(data):
    commands = slurm(data)
    configured = settings.configuration(commands, None)
    assert settings.kill_wait(configured) >= 0 and arrays.largest_array(configured) >= 1
    settings.signals_whole_steps(configured)
    settings.with_grace_time(commands, None, configured)


@TARGET.parser(
    """<?xml version='1.0'?>
<job_info><queue_info>
  <job_list state="running"><JB_job_number>7</JB_job_number><JB_name>jy.a.key</JB_name><state>dr</state></job_list>
</queue_info><job_info>
  <job_list state="pending"><JB_job_number>8</JB_job_number><JB_name>b</JB_name><state>Eqw</state><tasks>3</tasks>
  </job_list>
</job_info></job_info>"""
    f"{NEXT}error reason    3:      01/01/2030 10:00:00 [1000:77]: error: can't chdir to /gone\n",
    refusal=Silence,
)
def qstat(data):
    dialect = grid_engine(data)
    check_listing(dialect, dialect.listing(None))


@TARGET.parser(
    "=====\njobnumber    7\ntaskid       undefined\nfailed       37  : qmaster enforced h_rt limit\n"
    "=====\njobnumber    7\ntaskid       2   \nfailed       0    \nexit_status  0\n"
)
def qacct(data):
    dialect = grid_engine(data)
    check_listing(dialect, dialect.accounted(None, ["7"]))


@TARGET.parser(
    '<job_info><Queue-List>\n<name>all.q@n1</name><state>au</state><resource name="h_rt" type="qf">1:00:30:00<'
    '/resource></Queue-List>\n<Queue-List><name>b@n2</name><resource name="h_rt">00:10:00</resource></Queue-List>',
    "CLUSTER QUEUE  CQLOAD USED RES AVAIL TOTAL\n-----\nall.q  0.01  0  0  8  8  0  0\n",
)
def grid_engines_queues(data):
    dialect = grid_engine(data)
    assert all(float(limit) >= 0 for limit in cluster.queue_limits(dialect).values())
    cluster.hosts_up(dialect)
    dialect.choices()


TAG = {"JobyardTag": "jobyard:key:0:"}
ADS = [
    {"ClusterId": 7, "ProcId": 0, "JobStatus": 5, "HoldReason": "over its memory limit", "HoldReasonCode": 34, **TAG},
    {"ClusterId": 8, "ProcId": 0, "JobStatus": 3, "RemoveReason": "by a policy", "JobyardTag": "jobyard:key"},
    {"ClusterId": 9, "ProcId": 0, "JobStatus": 2},
]
FACTORY = {"ClusterId": 7, "JobMaterializeNextProcId": 1, "TotalSubmitProcs": 4, **TAG}


@TARGET.parser(as_json([FACTORY], ADS), refusal=Silence)
def condor_q(data):
    if re.search(rb'(Procs|NextProcId)"\s*:\s*(-|\d{5})', data):
        raise Impossible("A sweep is listed task by task, as it should be, and these would be too many to fuzz.")
    dialect = htcondor(data)
    check_listing(dialect, dialect.listing(None))
    first = printed(data).split(NEXT)[0].strip()
    assert not first or first.startswith("["), "an error has passed for an empty queue"


@TARGET.parser(as_json(ADS))
def condor_history(data):
    dialect = htcondor(data)
    check_listing(dialect, dialect.accounted(None, ["7"]))


@TARGET.parser(
    NEXT.join(
        [
            "RequestCpus=2\nRequestMemory = 1024\n",
            "300\n",
            "-900\n",
            "example.org\n",
            "n1 Partitionable 8.0 4096\nn2 Static 2 2048\n",
        ]
    ),
    refusal=(InvalidJob, Silence),
)
def condor_status(data):
    if re.search(rb"[\d_]{6}|\d\.?[eE]", data):
        raise Impossible("No machine is that large.")
    assert htcondor(data).request_for({"name": "job", "nodes": "all"})["nodes"] >= 1


def resource_manager(data):
    """It is active, and then gives each part of `data` in turn."""
    parts = iter(['{"clusterInfo": {"haState": "ACTIVE"}}', *printed(data).split(NEXT)])
    return ResourceManager(["http://rm"], lambda *_: io.BytesIO(next(parts, "").encode()), {})


DIAGNOSTICS = (
    "Application failed 1 times due to AM Container exited with  exitCode: 1\nDiagnostics: [2030-01-01 10:00:00.000]"
    "java.io.IOException: no room\n\tat a.B.c()\nCaused by: a.b.DiskError(a.B): full\nFor more detailed output, see"
)
APPLICATION = {"state": "FAILED", "user": "ada", "queue": "default", "runningContainers": -1}


@TARGET.parser(
    as_json({"app": {**APPLICATION, "diagnostics": DIAGNOSTICS}}),
    as_json({"app": {**APPLICATION, "diagnostics": "exitCode: -104 Current usage: 2 GB physical memory used; 3 GB"}}),
    as_json({"app": {**APPLICATION, "state": "ACCEPTED", "diagnostics": "[Tue] Queue's limit exceeded. Details : a"}}),
    refusal=Unreachable,
)
def yarns_report(data):
    report = resource_manager(data).report("application_1_0001")
    assert yarn_endings.of_application(report)["state"] in ("failed", "cancelled")
    assert yarn_endings.waiting_message(report, 2)


GPUS = {"resourceInformation": [{"name": "yarn.io/gpu", "value": 2}]}
LARGEST = {"memory": 8192, "vCores": 4, "resourceInformations": GPUS}
NODE = {"state": "RUNNING", "nodeHostName": "n1", "nodeHTTPAddress": "n1:8042", "nodeLabels": ["gpu"]}


@TARGET.parser(
    as_json(
        {"application-id": "application_1_0001", "maximum-resource-capability": LARGEST},
        {"queues": {"queue": [{"queueName": "small", "queuePath": "root.small", "maximumAllocation": LARGEST}]}},
        {"nodes": {"node": [NODE]}},
        {"clusterInfo": {"resourceManagerVersion": "3.4.1"}},
        {"properties": [{"key": "yarn.acl.enable", "value": "false"}]},
    ),
    refusal=Unreachable,
)
def yarns_cluster(data):
    manager = resource_manager(data)
    offer = manager.offer()
    assert manager.within_queue(offer, "small").memory_mb <= offer.memory_mb
    manager.node_count("gpu")
    manager.version()
    manager.configuration()


@TARGET.parser(
    'Packing {3 files}\n{"code": 0, "data": [{"jobId": "job-1", "jobName": "a", "jobStatus": "running"}]}\n',
    '{"code": "12", "message": "no quota", "trainerList": [{"resourceName": "trainer-1", "logUrl": "http://a"}]}',
    "*** 1. row ***\n jobId: job-1\njobName : a\n{u'jobId': u'job-1'}\nNo data.\n",
    "p job train: error: too few\nError occurred: invalid value for '--a'\n",
)
def paddlecloud(data):
    reply = Reply(len(data) % 3, printed(data), "")
    if reply.refusal:
        assert reply.listing is None and reply.field("jobId") is None
    else:
        assert reply.words and all(trainer >= 0 for trainer in reply.log_addresses)
        reply.field("jobId")
        assert reply.listing is None or reply.exit_code == 0
