"""Busy queues, their limits, and preemption."""

import time

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from support.memory import AUTO, climb, hog
from support.pipelines import steps
from support.target import ending, until
from support.waiting import eventually
from support.yarn import closed_to_containers, yarn_cluster


def test_a_job_that_holds_nothing_waits_beyond_allocate(edge):
    filler, waiter = steps(edge, "filler", "waiter")
    # On each node, this leaves room for masters and none for 4G.
    filler.submit(run=f'echo >> "$MARKS/up"; {until("free")}', nodes="all", resources={"memory": "4G"})
    other = steps(edge, "other")[0]
    other.submit(run=f'echo >> "$MARKS/up"; {until("free")}', nodes="all", resources={"memory": "1G"})
    edge.await_marks("up", 4)
    waiter.variables["jobyard_timeouts"]["allocate"] = "1s"
    waiter.submit(run="true", resources={"memory": "4G"})
    eventually(lambda: waiter.record()["message"] == "waiting for containers (0 of 1)")
    time.sleep(4)
    assert waiter.record()["state"] == "pending"
    edge.mark("free")
    assert waiter.wait()["state"] == "succeeded"


@pytest.mark.slow
def test_the_queues_largest_container_counts(edge):
    with pytest.raises(InvalidJob, match="2048M is more than YARN's maximum of 1024M"):
        edge.submit(run="true", yarn={"queue": "small"}, check=True)
    edge.run(run="true", resources=AUTO, yarn={"queue": "root.small"})
    record = edge.run(run=hog(850, 1000), resources=AUTO, retry={"oom": 2}, yarn={"queue": "small"})
    assert climb(record) == [(768, "oom"), (1024, None)]


def test_the_end_of_a_queues_lifetime_is_a_timeout(edge):
    edge.variables["jobyard_timeouts"]["silence"] = "3s"
    record = edge.run(run="sleep 300", yarn={"queue": "brief"})
    assert ending(record)[:2] == ("failed", "timeout")
    assert "longest lifetime that the queue root.brief allows" in record["message"]


def test_a_preemption_notice_is_the_checkpoint_warning(edge, open_folder):
    edge.variables["jobyard_data"] = str(open_folder / "shared")
    filler, victim, owner = steps(edge, "filler", "victim", "owner")
    # By default, YARN preempts no container that is more than a tenth of the cluster.
    filler.submit(run="sleep 600", nodes=4, resources={"memory": "3584M"}, yarn={"queue": "other"})
    eventually(lambda: filler.record()["state"] == "running")
    run = """trap 'echo $RANK >> "$MARKS/saved"; exit' USR1; echo >> "$MARKS/up"; sleep 600 & wait"""
    limits = {"time": "1h", "checkpoint": {"before": "1m", "signal": "USR1"}}
    victim.submit(run=run, nodes=2, resources={"memory": "256M"}, yarn={"queue": "other"}, **limits)
    edge.await_marks("up", 2)
    owner.submit(run="true", nodes=2, resources={"memory": "3G"})
    record = victim.wait()
    assert sorted(edge.marked("saved")) == ["0", "1"]
    assert (record["reason"], record["message"]) == ("lost", "was preempted, and ended after the checkpoint warning")


def test_a_node_manager_that_is_away_for_a_moment_is_waited_for(edge, yarn):
    ports = [yarn.port(f"nodemanager-{number}", "yarn-site", "yarn.nodemanager.address") for number in (1, 2)]
    edge.variables["jobyard_python"] = str(edge.path / "slow")
    waits = f'#!/bin/sh\nMARKS={edge.marks}; echo > "$MARKS/master"; {until("go")}\nexec python3 "$@"\n'
    (edge.path / "slow").write_text(waits)
    (edge.path / "slow").chmod(0o755)
    edge.submit(run="true")
    edge.await_marks("master")  # The ResourceManager has needed those ports to start it.
    with closed_to_containers(*ports) as refusals:
        edge.mark("go")
        eventually(lambda: refusals() >= 2)
    record = edge.wait()
    assert (record["state"], record["attempt"]) == ("succeeded", 1)


@pytest.mark.slow
def test_containers_of_an_earlier_resource_manager_are_not_used(edge, yarn):
    filler, gang = steps(edge, "filler", "gang")
    filler.submit(run=f'echo >> "$MARKS/up"; {until("free")}', resources={"memory": "4G"})
    edge.await_marks("up")
    gang.submit(run="true", nodes=4, resources={"memory": "3584M"})
    eventually(lambda: "(3 of 4)" in gang.record()["message"])
    with yarn.without("resourcemanager-1"):
        pass
    edge.mark("free")
    record = gang.wait()
    assert (record["state"], record["attempt"]) == ("succeeded", 1)


@pytest.mark.slow
class TestTheFairScheduler:
    @pytest.fixture
    def yarn(self, tmp_path):
        fair = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"
        settings = f"yarn.resourcemanager.scheduler.class={fair}\nyarn.resourcemanager.scheduler.monitor.enable=false"
        with yarn_cluster(tmp_path / "yarn", EXTRA_CONF=settings, HTTPS="0") as own:
            yield own

    def test_sizes_are_multiples_of_its_increment(self, edge):
        record = edge.run(run='echo "$JOB_MEMORY_MB"', resources=AUTO)
        assert (record["state"], int(edge.output()) % 1024) == ("succeeded", 0)
        assert climb(edge.run(run="true", resources=AUTO)) == [(1024, None)]
