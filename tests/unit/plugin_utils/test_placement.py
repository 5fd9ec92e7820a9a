import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import Conflict, InvalidJob
from ansible_collections.jobyard.core.plugins.plugin_utils._engine.placement import for_gang, for_sweep, node_count


def seen(hosts, state=None, number=1):
    """A run on the hosts, which are single letters, as its leader has it."""
    return {"host": hosts[0], "number": number, "hosts": list(hosts), "ended_as": state}


def first_of(pool):
    return lambda _, most: list(pool[:most])


@pytest.mark.parametrize(("nodes", "expected"), [(1, 1), (3, 3), ("all", 3)])
def test_node_count(nodes, expected):
    assert node_count({"nodes": nodes}, ["a", "b", "c"]) == expected


@pytest.mark.parametrize(("pool", "there"), [(["a"], "only a is"), (["a", "b"], "only 2 are")])
def test_more_nodes_than_hosts(pool, there):
    with pytest.raises(InvalidJob, match=f"nodes: 3 hosts are needed, but {there} in the target"):
        node_count({"nodes": 3}, pool)


@pytest.mark.parametrize(
    ("pool", "count", "matches", "hosts", "may_start"),
    [
        pytest.param("abcd", 2, [], "ab", True, id="a new job takes the first hosts"),
        pytest.param("abcd", 2, [seen("cd", "failed")], "cd", True, id="a job stays with its JOB_DIR"),
        pytest.param("dcba", 2, [seen("ab", "failed")], "ab", True, id="also in a reordered group"),
        pytest.param("abcd", 3, [seen("cd", "failed")], "abc", True, id="a larger gang is placed anew"),
        pytest.param("abc", 2, [seen("cd", "failed")], "ab", True, id="so is one that lost a host"),
        pytest.param("dcba", 3, [seen("ab")], "a", False, id="an active run is asked of its host"),
        pytest.param("dcba", 3, [seen("ab", "succeeded")], "a", False, id="so is one that is done"),
        pytest.param("abcd", 1, [seen("b", "failed"), seen("c", "failed", 2)], "c", True, id="the latest counts"),
        pytest.param("abcd", 1, [seen("b"), seen("c", "failed", 2)], "b", True, id="an active one counts more"),
    ],
)
def test_placement(pool, count, matches, hosts, may_start):
    placed = for_gang(list(pool), count, matches, lambda last: last["ended_as"] == "succeeded", first_of(pool))
    assert placed == (list(hosts), may_start)


def of_sweep(pool, matches, nodes=1, is_continued=True):
    spec = {"name": "tune", "nodes": nodes, "matrix": {"N": list("123")}}
    return "".join(for_sweep(list(pool), spec, matches, lambda _: is_continued, first_of(pool)).hosts)


def test_a_sweep_keeps_its_leader():
    assert of_sweep("abcde", []) == "abc"
    assert of_sweep("cba", [seen("abc", "failed")], nodes=2) == "acb"
    assert of_sweep("edcba", [seen("ab", "failed")]) == "aedb"


def test_a_sweep_whose_leader_cannot_lead_runs_again_only_on_request():
    pool, matches = "bc", [seen("abc", "failed") | {"host": "b"}]
    with pytest.raises(Conflict, match="Only a knows which points of tune"):
        of_sweep(pool, matches, nodes=2)
    assert of_sweep(pool, matches, nodes=2, is_continued=False) == pool
