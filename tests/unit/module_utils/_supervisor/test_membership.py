import json

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._programs import variables
from ansible_collections.jobyard.core.plugins.module_utils._supervisor.membership import Membership

HOSTS = ["a", "b", "c"]


@pytest.mark.parametrize(("procs", "ranks"), [((), [[0, 1], [2, 3], [4, 5]]), ([3, 1, 2], [[0, 1, 2], [3], [4, 5]])])
def test_ranks_are_numbered_node_by_node(procs, ranks):
    assert list(map(list, Membership(0, HOSTS, HOSTS, procs=procs).ranks(2))) == ranks


def test_the_variables_of_uneven_nodes():
    layout = variables.Layout(HOSTS, Membership(0, HOSTS, HOSTS, procs=[3, 1, 2]).ranks(1), 9, [10, 11, 12, 13, 14, 15])
    own = variables.of_rank({}, {"framework": "tensorflow"}, layout, 2, 5)
    given = variables.of_node(layout, 2) | {name.decode(): value.decode() for name, value in own.items()}
    assert [given[name] for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")] == ["5", "6", "1", "2"]
    assert json.loads(given["TF_CONFIG"])["cluster"]["worker"] == ["a:10", "a:11", "a:12", "b:13", "c:14", "c:15"]
