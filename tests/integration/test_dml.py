"""DML scripts under the real SystemDS."""

import re

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._operations import info
from support.cluster import systemds
from support.target import ending

pytest_plugins = ["support.target"]


@pytest.fixture
def run_dml(target):
    target.variables["jobyard_dml"] = {"home": str(systemds())}

    def run(script, dml=None, **fields):
        (target.folder / "my script.dml").write_bytes(script.encode())
        return target.run(dml={"script": "my script.dml", **(dml or {})}, **{"resources": {"memory": "768M"}, **fields})

    return run


def test_stop_is_the_message_of_a_failure(run_dml, target):
    text = """{"a": {"b": "$x"}} it's `é`"""
    (target.folder / "site.xml").write_text("<root><sysds.cp.parallel.ops>false</sysds.cp.parallel.ops></root>")
    script = '\ufeffprint("began")\r\nstop($why)\r\n'
    record = run_dml(script, {"args": {"why": text}, "config": "site.xml"})
    assert ending(record) == ("failed", "error", 1)
    assert record["message"] == text
    assert b"began\n" in target.output()


def test_a_script_that_does_not_compile_fails_with_its_name(run_dml):
    record = run_dml("x = 1\nprint(y)\n")
    assert ending(record) == ("failed", "error", 1)
    assert re.search(r"my script\.dml \[line 2.*Undefined Variable \(y\)", record["message"])


def test_a_job_whose_name_makes_systemds_print_a_trace_fails_too(run_dml, target):
    target.name = "fit-debug"
    record = run_dml('stop("no data")')
    assert (ending(record), record["message"]) == (("failed", "error", 1), "no data")
    assert b"DMLScript.main" in target.output()


def test_running_out_of_heap_is_oom(run_dml):
    record = run_dml("X = rand(rows=20000, cols=5000)\nwhile(FALSE){}\nprint(sum(X))\n")
    assert ending(record)[:2] == ("failed", "oom")
    assert "heap of 512 MiB" in record["message"]


def test_a_missing_systemds_is_named(run_dml):
    record = run_dml("print(1)", {"home": "/nowhere"})
    assert ending(record) == ("failed", "error", 127)
    assert "/nowhere has no SystemDS.jar" in record["message"]


def test_a_points_values_are_named_arguments(run_dml):
    record = run_dml('stop($a + " " + $b)', {"args": {"a": "own", "b": "kept"}}, matrix={"a": ["swept"]})
    assert record["points"][0]["message"] == "swept kept"


def test_positional_arguments_and_options_arrive_and_what_was_written_is_fetched(run_dml, target):
    script = 'print($1 + 1)\nprint($2)\nX = matrix(1, rows=1, cols=1)\nwrite(X, $3, format="csv")\n'
    record = run_dml(script, {"args": [-1.5, 'a=b "é" c', "out"], "options": ["-explain", "hops"]}, workdir=".")
    assert record["state"] == "succeeded"
    assert '-0.5\na=b "é" c\n' in target.output().decode()
    assert b"# EXPLAIN (HOPS)" in target.output()
    assert [file["name"] for file in target.call(info.outputs, outputs=None)["files"]] == ["out", "out.mtd"]


@pytest.mark.parametrize(("option", "cause"), [("-stat", "misspelt word"), ("-bogus", "Unrecognized option: -bogus")])
def test_an_unknown_option_is_a_failure(run_dml, option, cause):
    record = run_dml("print(1)", {"options": [option]})
    assert ending(record) == ("failed", "error", 1)
    assert cause in record["message"] and "dml.options" in record["message"]


@pytest.mark.parametrize("dml", [{"args": ["hdfs:///out"]}, {"args": ["out"], "filesystem": "hdfs"}])
def test_without_hadoop_nothing_that_is_meant_for_hdfs_succeeds(run_dml, dml):
    record = run_dml("X = matrix(1, rows=1, cols=1)\nwrite(X, $1)", dml, setup="unset HADOOP_CONF_DIR HADOOP_HOME")
    assert ending(record) == ("failed", "error", 1)
    assert "Set HADOOP_CONF_DIR" in record["message"]
