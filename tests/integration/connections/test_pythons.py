"""A target whose Python will not do gets one sentence on the cause, and one on the mend."""

import pytest

# A real Python that gives another's version, since no old one is at hand.
OLD = """#!/bin/sh
exec /usr/bin/python3 "$1" "import sys; sys.version_info, sys.version, sys.executable = (3, 6, 8), '3.6.8 (a)', '$0'
$2"
"""


@pytest.mark.parametrize(
    ("script", "cause"),
    [(OLD, "is Python 3.6.8, and jobyard needs 3.8 or later"), (None, "is missing or does not start")],
    ids=["too old", "missing"],
)
def test_the_error_names_a_python_that_would_do(site, script, cause):
    python = site.cluster.path / "python"
    if script:
        python.write_text(script)
        python.chmod(0o755)
    site.set(ansible_python_interpreter=str(python))
    (line,) = site.user.jobyard("list", "-t", "open", exits=4).stderr.splitlines()
    assert f"On open, {python} {cause}. Set ansible_python_interpreter to /usr/" in line
