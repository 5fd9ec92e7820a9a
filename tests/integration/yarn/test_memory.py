import re

import pytest
from support.cluster import systemds
from support.memory import AUTO, climb, hog
from support.yarn import yarn_cluster


@pytest.mark.slow
def test_dml_over_a_small_and_a_large_matrix_gets_different_heaps(edge):
    edge.variables["jobyard_dml"] = {"home": str(systemds())}
    edge.variables["jobyard_env"]["JAVA_TOOL_OPTIONS"] = "-XX:+PrintCommandLineFlags"
    (edge.folder / "sum.dml").write_text("X = rand(rows=$rows, cols=1000)\nwhile(FALSE){}\nprint(sum(X))\n")
    heaps = []
    for rows in (100, 80_000):
        record = edge.run(dml={"script": "sum.dml", "args": {"rows": rows}}, resources=AUTO)
        assert record["state"] == "succeeded"
        heaps.append(int(re.search(rb"MaxHeapSize=(\d+)", edge.output(number=record["run_number"]))[1]) >> 20)
    assert heaps[0] == 512
    assert 610 / 0.7 <= heaps[1] < 1100


@pytest.mark.slow
def test_a_job_that_yarn_kills_climbs_and_its_next_run_fits(edge):
    edge.run(run="true", resources=AUTO)
    fields = {"run": hog(850, 1000), "resources": AUTO, "retry": {"oom": 2}}
    record = edge.run(**fields)
    assert (record["state"], climb(record)) == ("succeeded", [(768, "oom"), (1536, None)])
    ((size, reason),) = climb(edge.run(**fields, again=True))
    assert (850 * 1.25 < size < 1536, reason) == (True, None)


@pytest.mark.slow
def test_points_climb_by_themselves(edge):
    edge.run(run="true", resources=AUTO)
    run = f'echo $N $JOB_MEMORY_MB >> "$MARKS/ran"; [ $N != 1 ] || {hog(850, 1000)}'
    record = edge.run(run=run, resources=AUTO, retry={"oom": 1}, matrix={"N": [0, 1, 2]}, parallel=1)
    assert (record["state"], edge.marked("ran")) == ("succeeded", ["0 768", "1 768", "1 1536", "2 768"])


@pytest.mark.slow
class TestWhenTheContainerEndsBetweenTermAndKill:
    @pytest.fixture
    def yarn(self, tmp_path):
        with yarn_cluster(tmp_path / "yarn", EXTRA_CONF="yarn.nodemanager.sleep-delay-before-sigkill.ms=10000") as own:
            yield own

    def test_the_reason_is_still_oom(self, edge):
        assert edge.run(run=hog(400, 1000), resources={"memory": "256M"})["reason"] == "oom"
