import pytest
from ansible_collections.jobyard.core.plugins.module_utils._backends.slurm import options
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob


def effective(fields, script=None, site=None):
    result = options.effective({"name": "job", **fields}, script or {}, site or {})
    assert result.pop("job-name") == "job"
    return result


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {}),
        ({"nodes": 2, "procs": 8}, {"nodes": "2"}),
        ({"resources": {"cpus": 96, "gpus": 8}}, {"cpus-per-task": "96", "gres": "gpu:8"}),
        ({"resources": {"gpus": 0}}, {}),
        ({"resources": {"memory": "1.5G"}}, {"mem": "1536M"}),
        ({"resources": {"memory": "1K"}}, {"mem": "1M"}),
        ({"time": "20s"}, {"time": "0:01:00"}),
        ({"time": "1:00:00"}, {"time": "1:00:00"}),
        ({"time": "2-00:00:01"}, {"time": "48:01:00"}),
        ({"slurm": {"script": "a.sh", "args": ["1"], "qos": "low", "hold": True}}, {"qos": "low", "hold": True}),
        ({"slurm": {"requeue": False}}, {"no-requeue": True}),
    ],
)
def test_fields_become_options_and_nothing_else_is_added(fields, expected):
    assert effective(fields) == expected


@pytest.mark.parametrize(
    ("fields", "script", "site", "expected"),
    [
        ({}, {}, {"time": "3"}, {"time": "3"}),
        ({}, {"time": "2", "job-name": "other"}, {"time": "3"}, {"time": "2"}),
        ({"time": "1m"}, {"time": "2"}, {"time": "3"}, {"time": "0:01:00"}),
        ({"time": "1m", "slurm": {"time": "9"}}, {}, {}, {"time": "9"}),
        ({"resources": {"memory": "1G"}}, {"mem-per-cpu": "2G"}, {}, {"mem": "1024M"}),
        ({}, {"mem-per-cpu": "2G"}, {"mem": "1G"}, {"mem-per-cpu": "2G"}),
        ({"resources": {"gpus": 2}}, {"gpus-per-node": "8"}, {}, {"gres": "gpu:2"}),
        ({"resources": {"gpus": 2}}, {}, {"gres": "tmp:9G,gpu:1"}, {"gres": "tmp:9G,gpu:2"}),
        ({"resources": {"gpus": 0}}, {}, {"gres": "gpu:1"}, {}),
        ({"resources": {"gpus": 2}, "slurm": {"gres": "gpu:a100:2"}}, {}, {}, {"gres": "gpu:a100:2"}),
        ({}, {"gres": "gpu:a:1,gpu:b:1"}, {}, {"gres": "gpu:a:1,gpu:b:1"}),
        ({"slurm": {"exclusive": False}}, {}, {"exclusive": True}, {}),
        ({"slurm": {"requeue": True}}, {"no-requeue": True}, {}, {"requeue": True}),
    ],
)
def test_the_job_outranks_the_script_which_outranks_the_site(fields, script, site, expected):
    assert effective(fields, script, site) == expected


@pytest.mark.parametrize(
    ("fields", "script", "per_task"),
    [
        ({}, {"ntasks-per-node": "4"}, "4"),
        ({}, {"ntasks": "8"}, "2"),
        ({}, {"ntasks": "8", "nodes": "2-4"}, "4"),
        ({"nodes": 4}, {"ntasks": "8", "nodes": "2"}, "8"),
        ({"nodes": 2}, {"ntasks": "3"}, "8"),
        ({}, {"ntasks-per-node": "32"}, "1"),
        ({}, {"ntasks-per-node": "many"}, "16"),
    ],
)
def test_a_nodes_cpus_are_shared_among_its_tasks(fields, script, per_task):
    assert effective({"resources": {"cpus": 16}, **fields}, script)["cpus-per-task"] == per_task


@pytest.mark.parametrize(
    ("array", "indices"),
    [("3", [3]), ("1-1%1", [1]), ("0-6:3", [0, 3, 6]), ("5,1-2,2", [1, 2, 5]), ("[0-1]%4", [0, 1])],
)
def test_array_indices(array, indices):
    assert options.array_indices(array) == indices


@pytest.mark.parametrize("array", ["", "a", "3-1", "1-", "1,,2", "0-9:0", "0-99999999999999999999", "0-99999,0-9"])
def test_a_bad_array_is_refused(array):
    with pytest.raises(InvalidJob, match="job array"):
        options.array_indices(array)


@pytest.mark.parametrize(
    ("limit", "minutes"),
    [
        ("240", 240),
        ("1:30", 1.5),
        ("1:30:00", 90),
        ("1-2", 1560),
        ("1-2:30", 1590),
        ("1-00:00:30", 1440.5),
        ("UNLIMITED", None),
        ("infinite", None),
    ],
)
def test_slurms_times(limit, minutes):
    assert options.minutes(limit) == minutes
