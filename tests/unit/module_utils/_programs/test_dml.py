import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._job.fields import parse
from ansible_collections.jobyard.core.plugins.module_utils._programs import dml


@pytest.mark.parametrize(("container", "heap"), [(768, 512), (3072, 2048), (6144, 4096), (10240, 8192)])
def test_the_container_is_half_again_the_heap_or_2_gib_more(container, heap):
    assert dml.heap_within(container) == heap


def test_the_heap_is_fixed_and_a_tenth_is_young():
    assert dml.command("java", "/s", 2048, "a.dml", None, {})[1:4] == ["-Xmx2048m", "-Xms2048m", "-Xmn204m"]


def test_a_script_that_only_prints_of_errors_has_not_failed():
    assert dml.failure(0, "An Error Occurred : none, and no OutOfMemoryError\n", 512) is None


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dml": {"script": "a", "args": {"x": "a=b"}}}, "dml.args.x: SystemDS would misread"),
        ({"nodes": 2}, "nodes: does not go with dml"),
        ({"run": "true"}, "run: does not go with dml"),
        ({"resources": {"memory": "100M"}}, "resources.memory: SystemDS needs 256M"),
    ],
)
def test_refusals(fields, cause):
    with pytest.raises(InvalidJob, match=cause):
        parse({"name": "a", "dml": {"script": "a"}, **fields})
