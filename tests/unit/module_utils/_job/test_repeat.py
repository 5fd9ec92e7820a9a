import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Unreachable
from ansible_collections.jobyard.core.plugins.module_utils._job.repeat import decide

POLICIES = ("attach", "queue", "replace")


def history(*runs):
    return [
        {"name": "train", "run_number": number, "state": state, "fingerprint": fingerprint, "message": "why"}
        for number, (state, fingerprint) in enumerate(runs, 1)
    ]


@pytest.mark.parametrize("state", ["pending", "running"])
@pytest.mark.parametrize(
    ("if_active", "fingerprint", "plain", "with_again"),
    [
        ("attach", "same", "attach", "attach"),
        ("attach", "other", "conflict", "conflict"),
        ("queue", "same", "attach", "start"),
        ("queue", "other", "start", "start"),
        ("replace", "same", "attach", "attach"),
        ("replace", "other", "replace", "replace"),
    ],
)
def test_while_a_run_is_active(state, if_active, fingerprint, plain, with_again):
    decisions = [decide(history((state, "same")), fingerprint, if_active, again) for again in (False, True)]
    assert decisions == [(plain, 1), (with_again, 1)]


@pytest.mark.parametrize(
    ("state", "fingerprint", "plain"),
    [
        ("succeeded", "same", "done"),
        ("succeeded", "other", "start"),
        ("failed", "same", "start"),
        ("failed", "other", "start"),
        ("cancelled", "same", "start"),
        ("cancelled", "other", "start"),
    ],
)
def test_after_a_run_has_ended(state, fingerprint, plain):
    for if_active in POLICIES:
        actions = [decide(history((state, "same")), fingerprint, if_active, again).action for again in (False, True)]
        assert actions == [plain, "start"]


@pytest.mark.parametrize("fingerprint", ["same", "other"])
@pytest.mark.parametrize("if_active", POLICIES)
def test_any_unknown_run_stops_every_submit(fingerprint, if_active):
    with pytest.raises(Unreachable, match=r"train \(run 1\) is unknown.*why.*cancel --force"):
        decide(history(("unknown", "same"), ("succeeded", "same")), fingerprint, if_active, True)


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([], ("start", None)),
        ([("succeeded", "same"), ("succeeded", "other")], ("start", 2)),
        ([("succeeded", "same"), ("failed", "same")], ("start", 2)),
        ([("running", "same"), ("pending", "other")], ("attach", 1)),
        ([("running", "same"), ("pending", "same")], ("attach", 2)),
        ([("running", "other"), ("cancelled", "same")], ("conflict", 1)),
    ],
)
def test_which_of_several_runs_decides(runs, expected):
    assert decide(history(*runs), "same", "attach", False) == expected
