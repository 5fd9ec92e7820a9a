from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._programs.singa.round_robin import assigned_gang
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Store


@pytest.fixture
def gang_of(tmp_path):
    def gang_of(count, ring="abc", resumed=None):
        """Hosts are single letters, and their addresses the capitals."""
        request = {
            "target_folder": "host-a",
            "check": False,
            "spec": {"resume": bool(resumed)},
            "gang": {"hosts": list("abc"), "addresses": list("ABC"), "node": 0},
            "round_robin": {"ring": list(ring), "count": count, "lines": {host: host.upper() for host in ring}},
        }
        last = SimpleNamespace(intent={"gang": {"dealt": list(resumed or "a")}})
        return assigned_gang(Store(str(tmp_path)).job("host-a", "job"), request, last)

    return gang_of


def test_each_job_starts_where_the_last_one_stopped(gang_of):
    assert ["".join(gang_of(count)["dealt"]) for count in (2, 2, 1, 7, 1)] == ["ab", "ca", "b", "cabcabc", "a"]


def test_each_ring_has_its_own_cursor(gang_of):
    assert [gang_of(1, ring)["dealt"] for ring in ("abc", "cb", "abc", "cb")] == [["a"], ["c"], ["b"], ["b"]]


def test_the_leader_stays_in_the_gang_without_a_process(gang_of):
    gang = gang_of(2, "c")
    assert (gang["hosts"], gang["addresses"], gang["procs"]) == (["a", "c"], ["A", "C"], [0, 2])


def test_jobs_that_are_assigned_at_once_share_the_hosts_evenly(gang_of):
    with ThreadPoolExecutor(8) as threads:
        assigned = Counter(gang["dealt"][0] for gang in threads.map(gang_of, [1] * 300))
    assert assigned == {"a": 100, "b": 100, "c": 100}


@pytest.mark.parametrize(("count", "ring", "assigned"), [(2, "abc", "cb"), (3, "abc", "abc"), (2, "ab", "ab")])
def test_a_resumed_job_keeps_its_hosts_if_it_can(gang_of, count, ring, assigned):
    assert "".join(gang_of(count, ring, resumed="cb")["dealt"]) == assigned
