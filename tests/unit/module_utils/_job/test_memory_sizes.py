"""The expected grids are what SystemML 1.2.0's own classes compute."""

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import memory_sizes
from ansible_collections.jobyard.core.plugins.module_utils._job.memory_sizes import MIB, Limits


def needs(*estimates):
    return [memory_sizes.heap_for_operator(each * MIB) for each in estimates]


@pytest.mark.parametrize(
    ("allocation", "estimates", "heaps"),
    [
        # SystemML has 5461 twice here, and 2047 beside 2048 in the next.
        ((1024, 8192), (8, 763, 1526), [682, 934, 1185, 1365, 1940, 2191, 2730, 5461]),
        ((768, 3072), (357, 700, 1432), [512, 997, 1024, 1077, 1967, 2048]),
        ((512, 81920), (76, 7629, 76294), [512, 1024, 2048, 4096, 8192, 9054, 11901, 16384, 32768, 54613]),
        # SystemML can divide by zero for the first, and throws for the second.
        ((1024, 1024), (477,), [682]),
        ((256, 512), (10,), [341]),
    ],
)
def test_the_hybrid_grid(allocation, estimates, heaps):
    bounds = memory_sizes.heap_bounds(*(each * MIB for each in allocation))
    assert [heap // MIB for heap in memory_sizes.hybrid(*bounds, needs(*estimates))] == heaps


def test_the_grid_is_exact_to_the_byte():
    assert memory_sizes.around(*memory_sizes.heap_bounds(1024 * MIB, 8192 * MIB), needs(763)) == [979553944, 1243280006]


@pytest.mark.parametrize(("heap", "container"), [(512, 768), (683, 1024), (4095, 6142), (4096, 6144), (8192, 10240)])
def test_a_heap_and_its_container(heap, container):
    assert memory_sizes.container_of(heap) == container
    assert heap - memory_sizes.heap_within(container) in (0, 1)


@pytest.mark.parametrize(
    ("limits", "rungs"),
    [
        (Limits(8192, 1024), [1024, 2048, 4096, 8192]),
        (Limits(24000), [768, 1536, 3072, 6144, 10240, 18048, 24000]),
        (Limits(512, 256), [512]),
    ],
)
def test_rungs_are_what_the_target_would_grant(limits, rungs):
    assert memory_sizes.rungs(limits, []) == rungs
