import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.resource_manager import ResourceManager
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn.web import Silence
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Unavailable
from support.target import ending, until
from support.waiting import eventually

# Each attempt holds a lock with all its processes, so one that overlaps another leaves a mark.
ALONE = """exec 9> "$MARKS/lock-$RANK"; flock -n 9 || touch "$MARKS/overlap"
echo $JOB_ATTEMPT $NM_HOST >> "$MARKS/ran"
"""
STUBBORN = "trap '' TERM; setsid sleep 300 & wait"


def test_a_container_over_its_memory_is_oom_and_leaves_no_process(edge):
    hog = "python3 -c 'import time; hoard = b\"x\" * (400 << 20); time.sleep(300)'"
    record = edge.run(run=f"trap '' TERM; {hog}; true", resources={"memory": "256M"})
    assert ending(record)[:2] == ("failed", "oom")
    assert "went over its memory (YARN exit code -104)" in record["message"]
    assert edge.processes() == []


def test_a_killed_node_manager_is_a_loss(edge, yarn):
    edge.submit(run=ALONE + STUBBORN, nodes="all")
    assert sorted(edge.await_marks("ran", 2)) == ["1 127.0.0.3", "1 127.0.0.4"]
    (application,) = yarn.applications(edge.name)
    spared = application["amHostHttpAddress"].startswith("127.0.0.3")
    with yarn.without("nodemanager-2" if spared else "nodemanager-1"):
        record = edge.wait()
    assert ending(record)[:2] == ("failed", "lost")
    assert "YARN exit code -100" in record["message"]
    assert record["failed_host"] == ("127.0.0.4" if spared else "127.0.0.3")
    assert edge.processes() == []


@pytest.mark.slow
def test_the_loss_of_the_masters_node_is_retried_without_overlap(edge, yarn):
    """The old master and its gang outlive their NodeManager."""
    edge.submit(run=f"{ALONE}[ $JOB_ATTEMPT = 2 ] || {{ {STUBBORN}; }}", retry={"lost": 1})
    edge.await_marks("ran")
    (application,) = yarn.applications(edge.name)
    daemon = "nodemanager-1" if application["amHostHttpAddress"].startswith("127.0.0.3") else "nodemanager-2"
    with yarn.without(daemon):
        record = edge.wait()
    assert [each["reason"] for each in record["attempts"]] == ["lost", None]
    assert len(edge.marked("ran")) == 2
    assert not (edge.marks / "overlap").exists()
    assert yarn.final_status(record) == "SUCCEEDED"


def test_a_kill_in_yarn_is_a_cancel(edge, yarn):
    record = edge.submit(run=ALONE + STUBBORN)
    edge.await_marks("ran")
    yarn.kill(record["native_id"])
    assert edge.wait()["state"] == "cancelled"
    assert edge.processes() == []


def test_a_gang_that_cannot_be_had_whole_releases_everything(edge, yarn):
    edge.variables["jobyard_timeouts"]["allocate"] = "4s"
    record = edge.run(run=ALONE, nodes=5, resources={"memory": "4G"})
    assert ending(record)[:2] == ("failed", "lost")
    assert "of 5 containers within 4s" in record["message"]
    assert edge.marked("ran") == []
    eventually(lambda: yarn.rest("/metrics")["clusterMetrics"]["allocatedMB"] == 0)


def test_a_master_that_cannot_start_says_why(edge):
    edge.variables["jobyard_python"] = "/no such/python"
    record = edge.run(run="true")
    assert ending(record)[:2] == ("failed", "error")
    assert "the application master exited with 127" in record["message"]
    assert "/no such/python" in record["message"]


def test_a_container_that_dies_at_its_start_ends_the_attempt(edge, open_folder):
    edge.variables |= {"jobyard_data": str(open_folder / "unshared"), "jobyard_python": str(edge.path / "python")}
    (edge.path / "python").write_text(f'#!/bin/sh\nmv {open_folder}/unshared {open_folder}/gone\nexec python3 "$@"\n')
    (edge.path / "python").chmod(0o755)
    record = edge.run(run="true", nodes=2)
    assert ending(record)[:2] == ("failed", "error")
    assert "unshared is not shared with this node" in record["message"]


@pytest.mark.slow
def test_a_job_ends_truly_while_the_resource_manager_is_away(edge, yarn):
    edge.submit(run=ALONE + until("finish"), outputs=["*"])
    edge.await_marks("ran")
    eventually(lambda: edge.record()["state"] == "running")
    with yarn.without("resourcemanager-1"):
        record = edge.record()
        assert (record["state"], record["message"][:35]) == ("running", "The ResourceManager does not answer")
        edge.mark("finish")
        assert edge.wait()["state"] == "succeeded"
        with pytest.raises(Unavailable):
            edge.submit(run="true", nodes="all")
    assert yarn.final_status(record) == "SUCCEEDED"
    assert len(edge.marked("ran")) == 1


@pytest.mark.slow
def test_nothing_of_the_log_is_lost_while_hdfs_is_away(edge, yarn):
    edge.submit(run=f'echo before; {until("away")}; echo during; echo > "$MARKS/said"; {until("back")}; echo after')
    eventually(lambda: edge.output() == b"before\n" and edge.record()["state"] == "running")
    with yarn.without("namenode"):
        edge.mark("away")
        edge.await_marks("said")
        record = edge.record()
        assert (record["state"], record["message"][:20]) == ("running", "HDFS does not answer")
    edge.mark("back")
    assert edge.wait()["state"] == "succeeded"
    assert edge.output() == b"before\nduring\nafter\n"


def test_a_submit_whose_reply_is_lost_runs_once(edge, yarn, monkeypatch):
    real, sent = ResourceManager.submit, []

    def submit(manager, application):
        real(manager, application)
        sent.append(application)
        raise Silence("timed out")

    monkeypatch.setattr(ResourceManager, "submit", submit)
    assert edge.run(run=ALONE)["state"] == "succeeded"
    assert sent
    assert (len(edge.marked("ran")), len(yarn.applications(edge.name))) == (1, 1)


@pytest.mark.slow
def test_a_run_over_its_hdfs_quota_ends_and_says_why(edge, yarn):
    edge.variables["jobyard_timeouts"]["allocate"] = "10s"
    edge.submit(run=f"{ALONE}{until('full')}; exit 1", retry={"error": 1})
    edge.await_marks("ran")
    yarn.forbid_writes(*yarn.folders(edge.name))
    edge.mark("full")
    record = edge.wait()
    assert (record["reason"], "quota" in record["message"].lower()) == ("lost", True)
    assert (yarn.final_status(record), len(edge.marked("ran"))) == ("FAILED", 1)
