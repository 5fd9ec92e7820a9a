import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.fields import parse
from ansible_collections.jobyard.core.plugins.module_utils._job.kinds import FieldError

JOB = {"name": "job", "run": "true", "benchmark": {}}


def test_the_defaults():
    assert parse(JOB)["benchmark"] == {"runs": 10, "warmup": 0}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"benchmark": {"runs": 0}}, "benchmark.runs: expected a whole number from 1"),
        ({"benchmark": {"runs": "-3"}}, "benchmark.runs: expected a whole number from 1"),
        ({"benchmark": {"warmup": -1}}, "benchmark.warmup: expected a whole number from 0"),
        ({"benchmark": {"runs": 6000}, "matrix": {"A": [1, 2]}}, "this has 12,000"),
        ({"matrix": {"A": [1]}, "parallel": 2}, "parallel: does not go with benchmark"),
        ({"time": "1h", "checkpoint": {"before": "1m"}}, "checkpoint: does not go with benchmark"),
        ({"run": None, "slurm": {"script": "job.sh"}}, "benchmark: does not go with slurm.script"),
    ],
)
def test_refusals(fields, message):
    with pytest.raises(FieldError, match=message):
        parse(JOB | fields)
