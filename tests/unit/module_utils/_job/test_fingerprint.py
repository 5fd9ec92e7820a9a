import pytest
from ansible_collections.jobyard.core.plugins.module_utils._environments.registry import ENVIRONMENTS
from ansible_collections.jobyard.core.plugins.module_utils._job.blocks import BLOCKS
from ansible_collections.jobyard.core.plugins.module_utils._job.fields import FIELDS, parse
from ansible_collections.jobyard.core.plugins.module_utils._job.fingerprint import describe, difference, fingerprint

JOB = {"name": "train", "run": "true", "time": "1h", "workdir": "."}
COMPUTED = {
    "name": "train",
    "run": ["python", "train.py"],
    "setup": "source env.sh",
    "chdir": "/fsx",
    "env": {"B": "1.10", "A": "é"},
    "secrets": ["TOKEN", "KEY"],
    "pin": {"ENV": "/latest"},
    "nodes": 2,
    "procs": 8,
    "framework": "paddle",
}
LEFT_OUT = {
    "project": "vision",
    "target": "hpc",
    "resources": {"gpus": 8},
    "time": "2h",
    "checkpoint": {"before": "5m"},
    "retry": {"lost": 1},
    "if_active": "queue",
    "resume": True,
    "resume_from": 2,
    "outputs": ["*.json"],
    "metrics": "metrics.json",
    "hooks": {"package": "make"},
    # The files that these two select count, and not where they were.
    "workdir": "elsewhere",
    "include": ["dist"],
}


def of(snapshot="0123abcd", **fields):
    return fingerprint(parse(JOB | fields), snapshot)


def test_a_known_job_keeps_its_fingerprint():
    # Were this to change, an upgrade would run every finished job again, in a new JOB_DIR.
    assert of(**COMPUTED) == "9eb05e2243ad5567d12855ce6778555b6ee348e3a6f5bc199c276d3c38afe700"


def test_one_process_is_the_default_except_where_lightning_would_start_its_own():
    assert of(procs=1) == of()
    assert of(procs=1, framework="lightning") != of(framework="lightning")


def test_every_field_is_listed_here():
    own_tests = {"matrix", "parallel", "benchmark", "after"}.union(*(each.fields() for each in ENVIRONMENTS.values()))
    assert {*COMPUTED, *LEFT_OUT, *own_tests} == set(FIELDS) - set(BLOCKS)


@pytest.mark.parametrize("key", COMPUTED)
def test_what_a_job_computes_is_in(key):
    assert of(**{key: "other" if key == "name" else COMPUTED[key]}) != of()


@pytest.mark.parametrize("key", LEFT_OUT)
def test_where_it_runs_and_its_limits_are_out(key):
    assert of(**{key: LEFT_OUT[key]}) == of()


def test_of_its_predecessors_the_runs_are_in_and_not_their_states():
    def after(key, state):
        return fingerprint(parse(JOB | {"after": ["prep"]}) | {"_after": {"prep": {"key": key, "state": state}}}, None)

    assert after("one", "running") == after("one", "succeeded") != after("two", "succeeded")


def test_the_shipped_files_are_in():
    assert len({of("aaaa"), of("bbbb"), of(None)}) == 3


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ({"nodes": "1", "procs": 1, "env": {}, "secrets": []}, {}, True),
        ({"env": {"A": "1", "B": "2"}}, {"env": {"B": "2", "A": 1}}, True),
        ({"secrets": ["A", "B"]}, {"secrets": ["B", "A", "B"]}, True),
        ({"env": {"A": ""}}, {}, False),
        ({"env": {"A": "1.10"}}, {"env": {"A": "1.1"}}, False),
        ({"run": ["a b"]}, {"run": ["a", "b"]}, False),
        ({"run": ["a"]}, {"run": "a"}, False),
        ({"matrix": {"A": [1, 2], "B": [3]}}, {"matrix": {"B": [3], "A": [2, 1]}, "parallel": 1}, True),
        ({"matrix": {"A": [1, 2]}}, {"matrix": {"A": [1]}}, False),
    ],
)
def test_meaning_counts_and_spelling_does_not(one, other, is_same):
    assert (of(**one) == of(**other)) is is_same


def test_a_difference_shows_only_what_differs_and_counts():
    before = describe(parse(JOB | {"env": {"A": "1", "B": "2"}}), "aaaa")
    after = describe(parse(JOB | {"env": {"A": "1"}, "time": "2h"}), "bbbb")
    assert sorted(difference(before, after).splitlines()) == [
        '  + files in workdir: "bbbb"',
        '  - env.B: "2"',
        '  - files in workdir: "aaaa"',
    ]


def test_more_runs_make_another_benchmark():
    assert len({of(), of(benchmark={}), of(benchmark={"runs": 11})}) == 3
