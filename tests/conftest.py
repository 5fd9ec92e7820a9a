import os

import pytest

pytest.register_assert_rewrite("support")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr[-1]}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Some clusters are costly to start and to keep, so one worker takes all the tests that share a cluster."""
    for item in items:
        if "shared_yarn" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("yarn"))
        scheduler = item.callspec.params.get("scheduler") if hasattr(item, "callspec") else None
        if scheduler in ("gridengine", "htcondor"):
            item.add_marker(pytest.mark.xdist_group(scheduler))
        if any(scheduler in mark.args for mark in item.iter_markers("slow_on")):
            item.add_marker(pytest.mark.slow)
