import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import states


@pytest.mark.parametrize(
    ("retry", "reasons", "expected"),
    [
        ({}, ["error"], False),
        ({"error": 0}, ["error"], False),
        ({"error": 2}, ["error", "error"], True),
        ({"error": 2}, ["error", "error", "error"], False),
        ({"timeout": 9, "lost": 9, "error": 9}, ["oom"], False),
        ({"timeout": 2, "lost": 1}, ["timeout", "timeout", "lost"], True),
        ({"timeout": 2, "lost": 1}, ["lost", "timeout", "lost"], False),
    ],
)
def test_each_reason_has_its_own_budget(retry, reasons, expected):
    assert states.has_budget({"retry": retry}, [states.failed(reason, "") for reason in reasons]) is expected


@pytest.mark.parametrize("outcome", [states.succeeded(), states.cancelled()])
def test_only_a_failure_earns_an_attempt(outcome):
    assert not states.has_budget({"retry": {"timeout": 9, "lost": 9, "oom": 9, "error": 9}}, [outcome])
