import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import states
from ansible_collections.jobyard.core.plugins.module_utils._supervisor.verdict import Verdict


def after(*events):
    """Two ranks on two hosts. An event is a word, or a rank and its exit code."""
    verdict = Verdict(["n1", "n2"])
    for event in events:
        if event == "warning":
            verdict.was_warned = True
        elif event == "notice":
            verdict.was_warned = verdict.is_preempted = True
        elif event == "withdrawn":
            verdict.forget_warning()
        elif event == "done file":
            verdict.is_done = True
        elif event == "limit":
            verdict.reached_limit("4h")
        elif event == "node lost":
            verdict.rule(states.failed("lost", ""))
        else:
            verdict.rank_exited(*event[:2], was_oom="oom" in event)
    return verdict


@pytest.mark.parametrize(
    ("events", "reason", "exit_code"),
    [
        ([(0, 0), (1, 0)], None, 0),
        ([(0, 0), (1, 0), "limit", "node lost"], None, 0),
        ([(1, 7)], "error", 7),
        ([(1, 7), (0, 143), "limit"], "error", 7),
        ([(0, 137, "oom")], "oom", 137),
        ([(0, 0), "limit", (1, 143)], "timeout", None),
        (["node lost", (0, 1)], "lost", None),
        ([(0, 75), (1, 0)], "timeout", 75),
        ([(0, 75), (1, 1)], "timeout", 75),
        ([(0, 75), "limit"], "timeout", 75),
        (["done file", (0, 75), (1, 0)], "timeout", 75),
        (["warning", (0, 0), (1, 0)], "timeout", 0),
        (["notice", (0, 0), (1, 75)], "lost", 75),
        (["notice", (0, 0), "limit"], "timeout", None),
        (["notice", "withdrawn", (0, 0), (1, 0)], None, 0),
        (["notice", (0, 0), "withdrawn", (1, 0)], "lost", 0),
        (["warning", (0, 1), (1, 0)], "timeout", 1),
        (["warning", (0, 0), "done file", (1, 0)], None, 0),
        (["warning", "done file", (0, 1)], "error", 1),
        (["warning", (0, 1), "done file", (1, 0)], "error", 1),
    ],
)
def test_outcomes(events, reason, exit_code):
    verdict = after(*events)
    assert verdict.is_decided
    outcome = verdict.outcome()
    assert (outcome.get("reason"), outcome.get("exit_code")) == (reason, exit_code)
    assert outcome["state"] == ("failed" if reason else "succeeded")


@pytest.mark.parametrize("events", [[(0, 0)], [(0, 75)], ["warning", (0, 0)], ["warning", (0, 1)]])
def test_the_other_rank_may_go_on(events):
    assert not after(*events).is_decided


def test_a_failure_names_rank_host_and_signal():
    verdict = Verdict(["n1"] * 5 + ["n2"])
    verdict.rank_exited(5, 139, was_oom=False)
    assert verdict.outcome()["message"] == "rank 5 on n2 exited with 139 (SIGSEGV)"
