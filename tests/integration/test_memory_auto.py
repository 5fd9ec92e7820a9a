"""`memory: auto` on plain hosts. The schedulers' tests have the jobs that are really killed."""

import json

import pytest
from support.cluster import systemds
from support.memory import AUTO, UNFORESEEABLE_DML, climb, hog

pytest_plugins = ["support.target"]


def test_the_default_then_the_measured_peak(target):
    run = f"echo $JOB_MEMORY_MB; {hog(700, 0)}"
    target.run(run="misspelt", resources=AUTO)
    first = target.run(run=run, resources=AUTO)
    assert "this rung holds 2G" in first["memory_reason"]
    assert int(target.output(number=2)) == first["requested_memory_bytes"] >> 20 >= 2048

    second = target.submit(run=f"{run} # changed", resources=AUTO, check=True)
    assert "run 2 peaked at 7" in second["memory_reason"]
    assert 700 * 1.25 < second["requested_memory_bytes"] >> 20 <= 1536


@pytest.fixture
def dml(target):
    target.variables["jobyard_setup"] = f"echo loading; export SYSTEMDS_ROOT={systemds()}"

    def fields(script):
        (target.folder / "job.dml").write_text(script)
        return {"dml": {"script": "job.dml"}, "resources": AUTO}

    return fields


def test_the_compiler_sizes_a_script_from_its_inputs_without_running_it(target, dml):
    (target.folder / "X.csv").touch()
    (target.folder / "X.csv.mtd").write_text(json.dumps({"rows": 10**6, "cols": 100, "format": "csv"}))
    (target.folder / "lib.dml").write_text("twice = function(Matrix[double] A) return (Matrix[double] B) { B = A + 2 }")
    script = f'source("lib.dml") as lib\nY = lib::twice(read("X.csv"))\nwrite(Y, "{target.marks}/written")'
    record = target.submit(**dml(script), workdir=".", check=True)
    assert record["memory_reason"] == "SystemDS estimates 1526M for the largest operator"
    assert 1526 / 0.7 * 1.5 <= record["requested_memory_bytes"] >> 20 <= 6144
    assert (list(target.marks.iterdir()), target.home().exists()) == ([], False)


@pytest.mark.slow
def test_without_a_compiler_on_the_target_the_reason_says_so(target, dml):
    fields = dml("print(1)")
    del target.variables["jobyard_setup"]
    assert "(on the target, SystemDS was not found)" in target.submit(**fields, check=True)["memory_reason"]


@pytest.mark.slow
def test_a_size_that_was_outgrown_is_not_tried_again(target, dml):
    first = target.run(**dml(UNFORESEEABLE_DML))
    assert (climb(first), "cannot tell the size" in first["memory_reason"]) == ([(768, "oom")], True)
    second = target.submit(**dml(UNFORESEEABLE_DML), check=True)
    assert (climb(second), second["memory_reason"]) == ([(1536, None)], "run 1 ran out of memory in 768M")
