import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.host.spread import Spread, even_share


def with_points(count, **size):
    spread = Spread(**size)
    for point in range(count):
        spread.add(point)
    return spread


def take(spread, most=1):
    return spread.take({host: most - load for host, load in spread.load.items()})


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
    most = even_share(hosts, nodes, parallel) if parallel else 1
    assert list(iter(lambda: take(spread, most), None)) == list(enumerate(started))


def test_a_point_waits_for_its_home_until_that_is_lost():
    spread = with_points(1, hosts=2, nodes=1, parallel=None)
    assert take(spread) == (0, (0,))
    spread.add(1, home=(0,))
    assert (take(spread), spread.has_waiting, spread.wanted_hosts()) == (None, True, {0})
    spread.drop(0)
    assert (take(spread), spread.has_waiting) == ((1, (1,)), False)


def test_a_point_that_is_put_back_goes_next():
    spread = with_points(3, hosts=2, nodes=1, parallel=1)
    assert (spread.take({0: 0, 1: 4}), spread.wanted_hosts()) == ((0, (1,)), set())
    spread.free((1,))
    spread.add(0, is_next=True)
    assert spread.take({0: 1}) == (0, (0,))
