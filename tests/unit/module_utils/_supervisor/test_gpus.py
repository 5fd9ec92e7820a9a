import pytest
from ansible_collections.jobyard.core.plugins.module_utils._supervisor.gpus import pause_after


@pytest.mark.parametrize("cost", [0.01, 0.1, 0.5, 2])
def test_a_short_job_is_seen_however_slow_nvidia_smi_is(cost):
    asked = [0.5]
    while asked[-1] < 17:
        asked.append(asked[-1] + cost + pause_after(cost, asked[-1] + cost))
    assert len([moment for moment in asked if 2 < moment < 17]) >= 3


@pytest.mark.parametrize(("cost", "pause"), [(0.001, 1), (0.01, 2.5), (0.1, 5), (1, 50)])
def test_a_long_job_pays_little(cost, pause):
    assert pause_after(cost, elapsed=3600) == pytest.approx(pause)
