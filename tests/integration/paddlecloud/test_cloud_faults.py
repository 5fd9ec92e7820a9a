"""A client that refuses, repeats itself, falls silent or is killed."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.paddlecloud import backend
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import (
    InvalidJob,
    NoSuchJob,
    Unavailable,
    Unreachable,
)
from ansible_collections.jobyard.core.plugins.module_utils._operations import cancel, following
from support.paddlecloud import KEYS
from support.target import until
from support.waiting import eventually

pytest_plugins = ["support.paddlecloud"]

RESET = {"stdout": "", "stderr": "ConnectionError: Connection reset by peer", "exit": 1}
DOWN = {"copies": 0, "stdout": "", "stderr": "Max retries exceeded: Connection refused", "exit": 1}
NO_QUOTA = {"stdout": '{"code": 1007, "message": "配额不足: quota exceeded"}'}
GIBBERISH = {"copies": 0, "stdout": "<html>502</html>"}
HELD = until("end")


@pytest.fixture
def impatient(cloud, monkeypatch):
    monkeypatch.setattr(cancel, "_FORCED_TIMEOUT", 0)


def test_a_refusal_that_exits_0_is_a_refusal_and_leaves_the_name_free(cloud):
    cloud.service.fail(train={**NO_QUOTA, "copies": 0})
    with pytest.raises(InvalidJob, match=r"submit stage .* refused the job: 配额不足: quota exceeded \(code 1007\)"):
        cloud.submit(run="true", hooks={"after_submit": 'touch "$MARKS/after"'})
    assert not (cloud.marks / "after").exists()
    with pytest.raises(NoSuchJob):
        cloud.record()
    cloud.service.fail()
    assert cloud.run(run="true")["state"] == "succeeded"


@pytest.mark.parametrize("given", [{}, {"ak": "MY-ACCESS-KEY", "sk": "mistyped"}])
def test_keys_that_the_service_quotes_are_masked(cloud, given):
    cloud.service.set(accounts={})
    with pytest.raises(InvalidJob, match=r"authentication failed for ak=\*{8} sk=\*{8}"):
        cloud.submit(run="true", paddlecloud=given)


@pytest.mark.parametrize(
    ("extra_args", "message"),
    [
        (["--novel", "1"], "error: unknown option '--novel 1'$"),
        (["--mpi-nodes", "many"], "error: argument --mpi-nodes: invalid int value: 'many'$"),
    ],
)
def test_a_flag_that_the_client_refuses_leaves_the_name_free(cloud, extra_args, message):
    with pytest.raises(InvalidJob, match=message):
        cloud.submit(run="true", paddlecloud={"extra_args": extra_args})
    with pytest.raises(NoSuchJob):
        cloud.record()
    assert cloud.run(run="true")["state"] == "succeeded"


def test_an_error_of_the_client_is_a_refusal_only_if_a_listing_had_it_too(cloud):
    error = {"copies": 0, "stdout": "", "stderr": "Error occurred: the token has expired", "exit": 1}
    cloud.service.fail(train=error, list=error)
    with pytest.raises(InvalidJob, match="the token has expired"):
        cloud.submit(run="true")
    cloud.service.fail(train=error)
    with pytest.raises(Unreachable, match=r"unclear whether .*the token has expired"):
        cloud.submit(run="true")


def test_a_service_that_is_down_is_sent_nothing(cloud):
    cloud.service.fail(list=DOWN)
    with pytest.raises(Unavailable, match=r"nothing was sent: .*Connection refused"):
        cloud.submit(run="true")
    assert cloud.service.calls("train") == []


@pytest.mark.parametrize("reply", [RESET, NO_QUOTA, {}], ids=["reset", "refusal", "id"])
def test_of_four_copies_one_lives_whatever_the_last_reply(cloud, reply):
    cloud.service.fail(train={**reply, "copies": 4})
    record = cloud.submit(run=HELD, hooks={"after_submit": 'echo "$JOB_NATIVE_ID" > "$MARKS/after"'})
    cloud.service.await_states("running", "killed", "killed", "killed")
    cloud.mark("end")
    assert cloud.wait()["state"] == "succeeded"
    assert cloud.service.states()[record["native_id"]] == "success"
    assert cloud.marked("after") == [record["native_id"]]


def test_an_unclear_submit_is_unknown_until_its_job_is_found_among_others(cloud):
    cloud.service.fail(train={**RESET, "copies": 2}, list=GIBBERISH)
    with pytest.raises(Unreachable, match=r"unclear whether .*Connection reset"):
        cloud.submit(run=HELD)
    assert (cloud.record()["state"], cloud.record()["native_id"]) == ("unknown", None)
    with pytest.raises(Unreachable, match="is unknown, so nothing was submitted"):
        cloud.submit(run=HELD)
    ours = list(cloud.service.states())

    for number in range(11):
        other = cloud.service.job(f"job-{number:016x}")
        other.mkdir()
        (other / "request").write_text('{"job_name": "job-of-another", "at": 1e12}')
        (other / "state").write_text("running")
    cloud.service.fail()
    record = cloud.submit(run=HELD)
    assert not record["changed"]
    assert [call[2] for call in cloud.service.calls("kill")] == [each for each in ours if each != record["native_id"]]
    assert len(cloud.service.calls("kill")) == len(cloud.service.calls("train")) == 1


def test_a_job_that_is_never_found_is_freed_only_by_force(cloud, impatient):
    cloud.service.fail(train={**RESET, "copies": 0})
    with pytest.raises(Unreachable, match="cancel --force"):
        cloud.submit(run="true", paddlecloud=KEYS)
    record = cloud.record()
    assert record["state"] == "unknown"
    assert f"lists no job job-{record['key'][:12]}" in record["message"]
    assert "Connection reset" in record["message"]
    assert cloud.cancel(force=True)[0]["state"] == "cancelled"
    assert KEYS["sk"].encode() not in cloud.all_that_is_stored()
    cloud.service.fail()
    assert cloud.run(run="true")["state"] == "succeeded"


def killed_submit(cloud, condition, **fields):
    submitter = multiprocessing.get_context("fork").Process(target=cloud.submit, kwargs=fields)
    submitter.start()
    eventually(condition)
    submitter.kill()
    submitter.join()
    cloud.mark("reply")


def test_a_submit_that_is_killed_after_sending_is_found(cloud):
    cloud.service.fail(train={"copies": 2, "until": str(cloud.marks / "reply")})
    job = {"run": HELD, "paddlecloud": {**KEYS, "config": {"fs_ugi": "me,hunter2"}}}
    killed_submit(cloud, lambda: len(cloud.service.jobs()) == 2, **job)
    record = cloud.submit(**job)
    assert not record["changed"]
    cloud.mark("end")
    assert cloud.wait()["state"] == "succeeded"
    assert len(cloud.service.calls("kill")) == len(cloud.service.calls("train")) == 1
    assert b"hunter2" not in cloud.all_that_is_stored()


def test_a_submit_that_is_killed_before_sending_is_lost(cloud):
    cloud.service.fail(list={"until": str(cloud.marks / "reply")})
    killed_submit(cloud, lambda: cloud.service.calls("list"), run="true")
    assert (cloud.record()["reason"], cloud.service.jobs()) == ("lost", [])


def test_a_cancel_before_the_sending_prevents_it(cloud):
    cloud.service.fail(list={"until": str(cloud.marks / "reply")})
    with ThreadPoolExecutor() as pool:
        submit = pool.submit(cloud.submit, run=HELD)
        eventually(lambda: cloud.service.calls("list"))
        assert cloud.cancel()[0]["state"] == "cancelled"
        cloud.mark("reply")
        with pytest.raises(InvalidJob, match="cancelled before it was sent"):
            submit.result()
    assert cloud.service.calls("train") == []


@pytest.mark.parametrize("force", [False, True])
def test_a_cancel_during_the_sending_kills_the_job(cloud, impatient, force):
    cloud.service.fail(train={"until": str(cloud.marks / "reply")}, list=GIBBERISH)
    with ThreadPoolExecutor() as pool:
        submit = pool.submit(cloud.submit, run=HELD, paddlecloud=KEYS)
        cloud.service.await_states("running")
        cancelling = pool.submit(cloud.cancel, force=force)
        eventually(cancelling.done if force else cloud.stored().is_cancelled)
        assert cloud.stored().has("outcome") == force
        cloud.mark("reply")
        submit.result()
        assert cancelling.result()[0]["state"] == "cancelled"
    cloud.service.await_states("killed")


def test_racing_submits_send_once(cloud):
    with ThreadPoolExecutor() as pool:
        records = list(pool.map(lambda _: cloud.submit(run=HELD), range(4)))
    assert sorted(record["changed"] for record in records) == [False, False, False, True]
    assert len(cloud.service.calls("train")) == 1


@pytest.mark.parametrize(
    "reply",
    [
        {"stdout": '{"code": 5, "message": "not yours"}'},
        {"stdout": "", "stderr": "Error occurred: not yours", "exit": 1},
    ],
)
def test_a_refused_kill_is_reported(cloud, reply):
    cloud.submit(run=HELD)
    cloud.service.await_states("running")
    cloud.service.fail(kill={"copies": 0, **reply})
    with pytest.raises(InvalidJob, match=r"refused to kill job-\w+: .*not yours"):
        cloud.cancel()
    assert cloud.record()["state"] == "running"
    cloud.service.fail()
    assert cloud.wait()["state"] == "cancelled"


@pytest.mark.parametrize(("fault", "message"), [({**NO_QUOTA, "copies": 0}, "refused to kill"), (DOWN, "no answer")])
def test_a_copy_that_cannot_be_killed_keeps_the_name_taken(cloud, fault, message):
    cloud.service.fail(train={"copies": 2}, kill=fault)
    ticket = cloud.lead(run=HELD)
    assert message in ticket["warning"]
    (cloud.service.job(ticket["record"]["native_id"]) / "kill").touch()
    cloud.service.await_states("killed", "running")
    assert cloud.record()["state"] == "unknown"
    cloud.service.fail()
    assert "by someone else" in cloud.wait()["message"]
    cloud.service.await_states("killed", "killed")


def test_a_list_that_is_not_understood_gives_only_a_warning(cloud):
    cloud.service.fail(list=GIBBERISH, info=GIBBERISH)
    assert "could not be checked" in cloud.lead(run="true")["warning"]
    assert cloud.wait()["state"] == "succeeded"
    assert b"no log address" in cloud.output("script")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (DOWN, "Connection refused"),
        (GIBBERISH, "<html>502</html>"),
        ({"stdout": '{"jobStatus": "hibernating"}'}, '"hibernating", which is no known state'),
        ({"stdout": '{"code": 404, "message": "no such job"}'}, "no such job"),
    ],
)
def test_a_state_that_is_not_understood_is_unknown_and_not_final(cloud, fault, message):
    cloud.submit(run="true")
    cloud.service.fail(state=fault)
    record = cloud.record()
    assert record["state"] == "unknown"
    assert message in record["message"]
    cloud.service.fail()
    assert cloud.wait()["state"] == "succeeded"


def test_one_who_follows_asks_seldom_and_rides_out_a_silence(cloud, monkeypatch):
    ticket = cloud.lead(run=HELD)
    cloud.service.await_states("running")

    def follow():
        question = {"run_path": ticket["run_path"], "cursor": None, "seen": None}
        return cloud.call(following.follow, runs=[question], timeout=0, is_waiting=True)["updates"][0][1]["record"]

    monkeypatch.setattr(backend, "_FOLLOWING_INTERVALS", (600, 600))
    assert [follow()["state"] for _ in range(3)] == ["running"] * 3
    assert len(cloud.service.calls("state")) == 1
    monkeypatch.setattr(backend, "_FOLLOWING_INTERVALS", (0, 0))
    cloud.service.fail(state=DOWN)
    record = follow()
    assert (record["state"], "Connection refused" in record["message"]) == ("running", True)
    monkeypatch.setattr(backend, "_SILENCE_TIMEOUT", 0)
    assert follow()["state"] == "unknown"


def test_a_replacement_with_wrong_keys_cancels_nothing(cloud):
    cloud.submit(run=HELD)
    with pytest.raises(InvalidJob, match="authentication failed"):
        cloud.submit(run="true", if_active="replace", paddlecloud={"ak": "MY-ACCESS-KEY", "sk": "mistyped"})
    assert not cloud.stored().is_cancelled()
