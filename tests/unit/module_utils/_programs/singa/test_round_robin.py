from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._programs.singa.round_robin import assigned_gang
from ansible_collections.jobyard.core.plugins.module_utils._store.store import Store


@pytest.fixture
def gang_of(tmp_path):
    def gang_of(count, ring="abc", resumed=None, workspace="w"):
        """Hosts are single letters, and their addresses the capitals."""
        request = {
            "target_folder": "host-a",
            "check": False,
            "spec": {"resume": bool(resumed), "_singa": {"workspace": workspace}},
            "gang": {"hosts": list("abc"), "addresses": list("ABC"), "node": 0},
            "round_robin": {"ring": list(ring), "count": count, "lines": {host: host.upper() for host in ring}},
        }
        last = SimpleNamespace(
            intent={"key": "K", "gang": {"dealt": list(resumed or "a")}, "spec": {"_singa": {"workspace": "w"}}}
        )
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


@pytest.mark.parametrize(
    ("count", "ring", "assigned", "left_out"),
    [(2, "abc", "cb", ""), (4, "abc", "cbac", ""), (1, "abc", "c", "b"), (2, "ab", "ba", "c"), (1, "a", "a", "cb")],
)
def test_a_resumed_job_keeps_its_hosts_and_notes_those_that_it_cannot(gang_of, count, ring, assigned, left_out):
    gang = gang_of(count, ring, resumed="cb")
    assert ("".join(gang["dealt"]), gang["left_out"]) == (assigned, dict.fromkeys(left_out, "K"))


def test_no_host_is_missed_if_it_leads_or_the_workspace_is_new(gang_of):
    assert gang_of(1, resumed="ca")["left_out"] == {}
    assert gang_of(1, resumed="cb", workspace="new")["left_out"] == {}
