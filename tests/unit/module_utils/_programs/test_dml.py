import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._job.fields import parse
from ansible_collections.jobyard.core.plugins.module_utils._programs.dml import systemds


def test_the_heap_is_fixed_and_a_tenth_is_young():
    assert systemds.command("java", "/s", 2048, "a.dml", None, {})[1:4] == ["-Xmx2048m", "-Xms2048m", "-Xmn204m"]


def test_a_script_that_only_prints_of_errors_has_not_failed():
    assert systemds.failure(0, "An Error Occurred : none, and no OutOfMemoryError\n", 512) is None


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


def test_estimates_leave_out_what_the_compiler_only_guesses():
    explanation = """
------(549) u(stop) [-1,-1,-1,-1] [0,0,0 -> 0MB]
------(563) PRead X [1000000,100,1000,-1] [0,0,763 -> 763MB] [rblk]
------(568) fcall ./lib.dml sq (563) [-1,-1,1000,-1] [763,0,- -> 0MB], CP
--------(571) b(>) (563,2) [1000000,100,1000,-1] [763,0,763 -> 1526MB], CP
------(580) dg(rand) (572) [-1,5,1000,-1] [0,0,9999 -> 9999MB], CP
------(602) ua(+RC) (580) [0,0,-1,-1] [9999,0,0 -> 9999MB], CP
"""
    assert systemds.operator_estimates(explanation) == ([0, 763, 1526], 1)
