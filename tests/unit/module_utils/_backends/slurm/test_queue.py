import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.batch.queue import QueuedJob, by_task
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm import queue


@pytest.mark.parametrize(
    ("line", "job"),
    [
        (
            "7|N/A|RUNNING|None|0|N/A|main|9:58|1700000000|(null)",
            QueuedJob("7", "RUNNING", "", 0, False, "main", "9:58", "(null)"),
        ),
        (
            "7|3|PENDING|Priority|2|None|a,b|1:00|1800000000|x",
            QueuedJob("7_3", "PENDING", "Priority", 2, False, "a,b", "1:00", "x", 1800000000),
        ),
        (
            "7|N/A|PREEMPTED|None|0|1735725600|main|0:01|1735725000|a|b jobyard:k",
            QueuedJob("7", "PREEMPTED", "", 0, True, "main", "0:01", "a|b jobyard:k"),
        ),
        (
            "7 |N/A |PENDING |ReqNodeNotAvail, May be reserved |0 |N/A |main |UNLIMITED |N/A | ",
            QueuedJob("7", "PENDING", "ReqNodeNotAvail, May be reserved", 0, False, "main", "UNLIMITED", ""),
        ),
    ],
)
def test_a_line_is_read_among_other_text(line, job):
    assert queue.parse(f"CLUSTER: other\n{line}\nthe second line | of a comment\n") == {job.id: job}


@pytest.mark.parametrize(
    ("state", "is_live"),
    [
        *((state, True) for state in ("PENDING", "RUNNING", "SUSPENDED", "COMPLETING", "REQUEUED", "NOT_INVENTED_YET")),
        *((state, False) for state in ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "PREEMPTED")),
        *((state, False) for state in ("BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY")),
    ],
)
def test_only_a_known_end_is_an_end(state, is_live):
    assert QueuedJob("7", state).is_live is is_live


def test_a_listing_is_split_by_task():
    listing = {job_id: QueuedJob(job_id, "PENDING") for job_id in ("6", "7_0", "7_1", "8_1")}
    assert {task: list(part) for task, part in by_task(listing).items()} == {
        None: ["6"],
        0: ["7_0"],
        1: ["7_1", "8_1"],
    }


@pytest.mark.parametrize("flag", ["SIGNALING", "STOPPED", "RESIZING"])
def test_a_job_under_a_passing_flag_is_running(flag):
    assert queue.parse(f"7|N/A|{flag}|None|0|N/A|main|1:00|N/A|x")["7"].state == "RUNNING"


@pytest.mark.parametrize("flag", ["RESV_DEL_HOLD", "REQUEUE_HOLD", "SPECIAL_EXIT"])
def test_a_held_job_is_pending(flag):
    assert queue.parse(f"7|N/A|{flag}|JobHeldUser|1|N/A|main|1:00|N/A|x")["7"].state == "PENDING"
