"""What the executor, the engine and the nodes agree on. A call of a Python function is a point of a sweep."""

from __future__ import annotations

KEY_VARIABLE = "JOB_CALL"  # The sweep's only parameter.
RESULTS = ".jobyard-results"  # A folder in the point's JOB_DIR.
# The ends of the names in it. Each rank writes RUN-ATTEMPT.RANK.END.
RETURNED, RAISED = "returned", "raised"


def stem_of(run_number: int, attempt: int) -> str:
    return f"{run_number}-{attempt}"
