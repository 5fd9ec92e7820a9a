import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.queue import QueuedJob
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm import endings


@pytest.mark.parametrize(
    ("state", "details", "ending"),
    [
        ("RUNNING", {}, None),
        ("SUSPENDED", {}, None),
        ("NOT_INVENTED_YET", {}, None),
        ("COMPLETED", {}, None),
        ("FAILED", {}, None),
        ("CANCELLED", {}, "cancelled"),
        ("TIMEOUT", {}, "timeout"),
        ("DEADLINE", {}, "timeout"),
        ("OUT_OF_MEMORY", {}, "oom"),
        ("NODE_FAIL", {}, "lost"),
        ("BOOT_FAIL", {}, "lost"),
        ("PREEMPTED", {}, "lost"),
        ("RUNNING", {"was_preempted": True}, "lost"),
        ("PENDING", {"restarts": 1}, "lost"),
        ("COMPLETING", {"restarts": 1}, "lost"),
        ("COMPLETING", {}, "cancelled"),
        ("COMPLETING", {"reason": "TimeLimit"}, "timeout"),
        ("COMPLETING", {"reason": "NodeDown"}, "lost"),
        ("COMPLETING", {"reason": "OutOfMemory"}, "oom"),
        ("COMPLETING", {"was_preempted": True}, "lost"),
    ],
)
def test_why_slurm_ends_a_job(state, details, ending):
    outcome = endings.interruption(QueuedJob("7", state, **details), restarts=0)
    assert (outcome and outcome.get("reason", outcome["state"])) == ending


@pytest.mark.parametrize(
    ("reason", "partition", "is_hopeless"),
    [
        ("PartitionTimeLimit", "short", True),
        ("PartitionNodeLimit", "short", True),
        ("PartitionConfig", "short", True),
        ("DependencyNeverSatisfied", "short", True),
        ("DependencyNeverSatisfied", "short,long", True),
        ("QOSMaxWallDurationPerJobLimit", "short", True),
        ("AssocMaxGRESPerJob", "short", True),
        ("QOSMaxGRESPerNode", "short", True),
        ("AssocMaxCpuMinutesPerJobLimit", "short", True),
        ("QOSMinCpuNotSatisfied", "short", True),
        ("QOSMinGRES", "short", True),
        ("MaxMemPerLimit", "short", True),
        ("QOSNotAllowed", "short", True),
        ("Job's QOS not permitted to use this partition (short allows a,b not normal)", "short", True),
        ("Job's account not permitted to use this partition (short denies lab including lab)", "short", True),
        ("Job's account not known, so it can't use this partition (short allows lab)", "short", True),
        ("ReservationDeleted", "short", True),
        ("Reservation talk was deleted", "short", True),
        ("Job's QOS not permitted to use this partition (short allows a not normal)", "short,long", False),
        ("Reservation talk is invalid", "short", True),
        ("Reservation", "short", False),
        ("BadConstraints", "short", False),
        ("InvalidAccount", "short", False),
        ("InvalidQOS", "short", False),
        ("JobHoldMaxRequeue", "short", False),
        ("QOSMaxGRESPerUser", "short", False),
        ("MaxCpuPerAccount", "short", False),
        ("MaxCpuRunMinsPerUser", "short", False),
        ("AssocGrpCPUMinutesLimit", "short", False),
        ("AssocMaxJobsLimit", "short", False),
        ("PartitionTimeLimit", "short,long", False),
        ("QOSMaxJobsPerUserLimit", "short", False),
        ("PartitionDown", "short", False),
        ("Resources", "short", False),
        ("", "short", False),
    ],
)
def test_which_pending_jobs_can_never_start(reason, partition, is_hopeless):
    assert bool(endings.why_hopeless(QueuedJob("7", "PENDING", reason, partition=partition))) is is_hopeless


@pytest.mark.parametrize(
    ("shown", "conditions"),
    [
        ("(null)", []),
        ("", []),
        ("afterany:12_*(unfulfilled),singleton(unfulfilled)", ["afterany:12", "singleton"]),
        ("afterok:12_3(unfulfilled)", ["afterok:12_3"]),
    ],
)
def test_open_dependencies(shown, conditions):
    assert endings.open_dependencies(shown) == conditions
