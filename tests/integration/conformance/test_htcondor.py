"""What only HTCondor has."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob, Unreachable
from support.batch import only_on
from support.pipelines import steps
from support.target import ending
from support.waiting import eventually

pytestmark = only_on("htcondor")
HANGS_ONCE = """trap 'exit 0' TERM; echo >> "$MARKS/up"; [ $JOB_ATTEMPT = 2 ] || { sleep 600 & wait; }"""


def test_what_the_pool_cannot_run_is_refused_with_the_cause(login):
    refusals = {
        "large enough for request_cpus = 13": {"resources": {"cpus": 13}},
        "large enough for request_gpus = 1": {"resources": {"gpus": 1}},
        "large enough for request_memory = 500GB": {"htcondor": {"request_memory": "500GB"}},
        "large enough for request_disk = 900T": {"htcondor": {"request_disk": "900T"}},
        "meets the requirements Memory > 99999": {"htcondor": {"requirements": "Memory > 99999"}},
        "only 2 slot": {"nodes": 3},
        "no arrays of jobs with several nodes": {"nodes": 2, "matrix": {"N": [1, 2]}},
        "Parse error": {"htcondor": {"rank": "("}},
        "Use env or secrets": {"htcondor": {"GetEnv": True}},
    }
    for words, fields in refusals.items():
        with pytest.raises(InvalidJob, match=words):
            login.submit(run="true", **fields)
    login.variables["jobyard_env"]["_CONDOR_FILESYSTEM_DOMAIN"] = "head"
    with pytest.raises(InvalidJob, match="no slot of the pool shares a file system with this host"):
        login.submit(run="true")


def test_a_pool_whose_slots_may_not_all_have_reported_refuses_nothing_for_good(login):
    login.variables["jobyard_env"]["_CONDOR_UPDATE_INTERVAL"] = "24 * 3600"  # Makes the collector look young.
    for fields in ({"nodes": 3}, {"nodes": "all"}, {"resources": {"cpus": 13}}):
        with pytest.raises(Unreachable, match="may not know all its slots yet"):
            login.submit(run="true", **fields)
    assert login.run(run="true")["state"] == "succeeded"


def test_a_failed_look_at_the_settings_does_not_make_the_pool_another_target(login):
    login.stand_in("condor_config_val", '[ "$1" != SCHEDD_HOST ] || kill -KILL $$; exec $REAL "$@"')
    with pytest.raises(Unreachable, match="HTCondor does not answer"):
        login.as_user(lambda: login.backend().target_folder("n1"))


def test_requirements_that_a_slot_can_meet_are_accepted(login):
    block = {"requirements": "Disk >= DiskUsage", "request_memory": "1GB", "request_disk": "10M"}
    assert login.run(run="true", htcondor=block)["state"] == "succeeded"


@pytest.mark.slow
def test_a_cancel_gives_a_gang_more_grace_than_condor_rm_would(login, scheduler):
    login.variables["jobyard_timeouts"] = {"stop": "120s"}
    run = """trap 'sleep 40; echo $RANK >> "$MARKS/saved"; exit 0' TERM; echo >> "$MARKS/up"; sleep 600 & wait"""
    login.submit(run=run, nodes=2)
    login.await_marks("up", 2)
    assert (login.cancel()[0]["state"], sorted(login.marked("saved"))) == ("cancelled", ["0", "1"])
    eventually(lambda: not scheduler.live(login.name))


def test_an_evicted_job_starts_again_and_one_that_is_held_ends_with_the_reason(login, scheduler):
    evicted, held = steps(login, "evicted", "held")
    number = evicted.submit(run=HANGS_ONCE)["native_id"]
    held.submit(run="true", htcondor={"+Iwd": '"/no/such/folder"'})
    login.await_marks("up")
    scheduler.as_user("condor_vacate_job", number)
    record = evicted.await_outcome()
    assert (record["state"], [each["reason"] for each in record["attempts"]]) == ("succeeded", ["lost", None])
    record = held.wait()
    assert ending(record)[:2] == ("failed", "error")
    assert record["message"].startswith("HTCondor gave up on it: ") and "/no/such/folder" in record["message"]
    eventually(lambda: not scheduler.live(held.name))


@pytest.mark.slow
def test_a_job_that_a_policy_holds_while_it_runs_ends_with_the_reason(login, scheduler):
    policy = {"periodic_hold": "time() - JobCurrentStartDate > 20", "periodic_hold_reason": '"it has had its share"'}
    login.submit(run=HANGS_ONCE, htcondor=policy)
    eventually(lambda: login.stored().attempt(1).has("outcome"), timeout=200)  # Policies are applied once a minute.
    assert login.wait()["message"] == "HTCondor gave up on it: it has had its share"
    eventually(lambda: not scheduler.live(login.name))
