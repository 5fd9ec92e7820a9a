import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.yarn import endings


@pytest.mark.parametrize(
    ("code", "diagnostics", "reason", "message"),
    [
        (-102, "", "lost", "it was preempted (YARN exit code -102)"),
        (-103, "", "oom", "it went over its virtual memory (YARN exit code -103)"),
        (137, "", "lost", "it was killed by signal 9"),
        (1, "Last 4096 bytes of stderr :\nfirst\nlast\n\n", "error", "it exited with 1: last"),
        (
            -1000,
            "[2026-01-01 10:00:00.000]java.io.IOException: no room\n\tat x",
            "error",
            "it could not be started: no room",
        ),
    ],
)
def test_exit_codes_in_words(code, diagnostics, reason, message):
    assert endings.of_container("it", code, diagnostics) == {"state": "failed", "reason": reason, "message": message}


@pytest.mark.parametrize("report", [None, {"state": "FINISHED", "finalStatus": "SUCCEEDED", "diagnostics": None}])
def test_an_application_that_left_no_outcome_never_succeeded(report):
    assert endings.of_application(report)["reason"] == "lost"
