"""The engine's requests, and what it does when one of them is lost."""

import itertools

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import ConnectionLost, LoginRefused, Unreachable
from support.engine import Play
from support.target import until

pytest_plugins = ["support.target"]
MARK = 'echo $JOB_NAME $RANK >> "$MARKS/ran"'


@pytest.mark.parametrize("has_arrived", [False, True])
@pytest.mark.parametrize("lost", range(1, 9))
def test_a_gang_runs_once_whichever_request_or_answer_is_lost(target, lost, has_arrived):
    """There are three looks, a submit and a join that each come twice for the files, and then the following."""
    (target.folder / "data").write_text("shipped")
    play, faults = Play(target), []

    def deliver(number, answer):
        if number != lost:
            return answer()
        if has_arrived:
            answer()
        faults.append(number)
        raise ConnectionLost("cut")

    play.deliver = deliver
    (record,) = play.run({"name": "job", "nodes": 2, "workdir": ".", "run": MARK}, again=True).records
    assert (faults, record["state"], record["run_number"], record["changed"]) == ([lost], "succeeded", 1, True)
    assert sorted(target.marked("ran")) == ["job 0", "job 1"]


def test_a_repeated_submit_starts_no_second_run_although_the_first_has_failed_by_then(target):
    play = Play(target)

    def deliver(number, answer):
        reply = answer()
        if number == 1:
            target.wait()
            raise ConnectionLost("cut")
        return reply

    play.deliver = deliver
    (record,) = play.run({"name": "job", "target": "n1", "run": f"{MARK}; exit 1"}).records
    assert (record["state"], record["run_number"], target.marked("ran")) == ("failed", 1, ["job 0"])


def test_a_refused_login_ends_the_following_at_once(target):
    play = Play(target)

    def deliver(number, answer):
        if number > 1:
            raise LoginRefused("denied")
        return answer()

    play.deliver = deliver
    with pytest.raises(Unreachable, match="denied\nWhat was submitted goes on: job"):
        play.run({"name": "job", "target": "n1", "run": until("finish")})
    assert play.requests == [("n1", "submit"), ("n1", "follow")]


def test_a_chain_of_jobs_reaches_its_host_in_one_request_and_their_files_in_a_second(target):
    (target.folder / "data").write_text("shipped")
    jobs = [{"name": f"j{number}", "target": "n1", "workdir": ".", "run": MARK} for number in range(5)]
    for earlier, job in itertools.pairwise(jobs):
        job["after"] = [earlier["name"]]
    play = Play(target)
    assert [record["state"] for record in play.run(*jobs).records] == ["succeeded"] * 5
    assert [request for request in play.requests if request[1] != "follow"] == [("n1", "submit")] * 2
    assert target.marked("ran") == [f"j{number} 0" for number in range(5)]


def test_a_fall_back_target_that_is_too_small_does_not_keep_a_gang_from_the_first(target):
    play = Play(target)
    play.groups["large"] = ["n1", "n2"]
    (record,) = play.run({"name": "job", "target": ["large", "n3"], "nodes": 2, "run": "true"}).records
    assert (record["state"], record["hosts"]) == ("succeeded", ["n1", "n2"])
