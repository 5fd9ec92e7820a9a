import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.htcondor import pool


@pytest.mark.parametrize(
    ("slot", "count"),
    [("n1 Partitionable 12 12288.0", 3), ("n1 Partitionable 4 12288", 2), ("n1 Static 12 12288", 1)],
)
def test_a_slot_holds_as_many_nodes_as_its_scarcest_resource_allows(slot, count):
    assert pool.places_in(slot, [2, 4096]) == ["n1"] * count


@pytest.mark.parametrize(
    ("requirements", "judged"),
    [
        ('TARGET.Machine == "MY.Memory"', 'machine == "MY.Memory"'),
        ("Memory > 1e3 && HasFuse", "TotalSlotMemory > 1e3 && hasfuse"),
        ("Disk >= DiskUsage", ""),
        ("Memory > MY.Wanted", ""),
        ("LoadAvg < 0.3", ""),
        ("Arch == $(arch)", ""),
    ],
)
def test_only_what_a_free_slot_decides_alone_is_judged(requirements, judged):
    assert pool.for_a_free_slot(requirements, {"diskusage": "123"}) == judged
