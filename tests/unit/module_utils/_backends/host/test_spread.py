import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.host.spread import Spread


def with_points(count, **size):
    spread = Spread(**size)
    for point in range(count):
        spread.add(point)
    return spread


@pytest.mark.parametrize(
    ("hosts", "nodes", "parallel", "started"),
    [
        (3, 1, None, [(0,), (1,), (2,)]),
        (2, 1, 5, [(0,), (1,), (0,), (1,), (0,)]),
        (3, 1, 2, [(0,), (1,)]),
        (5, 2, None, [(0, 1), (2, 3)]),
        (3, 2, 3, [(0, 1), (0, 2), (1, 2)]),
    ],
)
def test_what_starts_at_once(hosts, nodes, parallel, started):
    spread = with_points(9, hosts=hosts, nodes=nodes, parallel=parallel)
    assert list(iter(spread.take, None)) == list(enumerate(started))


def test_a_point_waits_for_its_home_until_that_is_lost():
    spread = with_points(1, hosts=2, nodes=1, parallel=None)
    assert spread.take() == (0, (0,))
    spread.add(1, home=(0,))
    assert (spread.take(), spread.has_waiting) == (None, True)
    spread.drop(0)
    assert (spread.take(), spread.has_waiting) == ((1, (1,)), False)
