import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.module_utils._job.fields import parse

JOB = {"name": "train", "run": "true"}


def test_defaults():
    assert parse(JOB) == {**JOB, "resume": False, "if_active": "attach"}


@pytest.mark.parametrize(
    ("key", "given", "expected"),
    [
        ("name", "A" * 64, "A" * 64),
        ("name", 2024, "2024"),
        ("run", ["sleep", 5, ""], ["sleep", "5", ""]),
        ("nodes", "all", "all"),
        ("procs", "010", 10),
        ("resume", "Yes", True),
        ("resume", "off", False),
        ("env", {"EMPTY": "", "N": 3}, {"EMPTY": "", "N": "3"}),
        ("retry", {"lost": "3"}, {"lost": 3}),
        ("resources", {"gpus": "0", "memory": "4G"}, {"gpus": 0, "memory": "4G"}),
        ("checkpoint", {"before": "5m", "signal": "sigusr2"}, {"before": "5m", "signal": "USR2"}),
    ],
)
def test_accepted_values_can_be_parsed_again(key, given, expected):
    spec = parse({**JOB, "time": "1h", key: given})
    assert spec[key] == expected
    assert parse(spec) == spec


@pytest.mark.parametrize(
    ("fields", "beginning"),
    [
        ({"name": None}, "name: is required."),
        ({"run": ""}, "run: is required."),
        *[({"name": name}, f'name: "{name}" is not a job name') for name in ("a" * 65, "-a", "..", "a/b", "a\n", "é")],
        ({"run": []}, "run: is empty."),
        ({"run": " \n"}, "run: is empty."),
        ({"run": ["a", ["b"]]}, "run.1: expected text, not a list."),
        ({"run": {"echo a": "b"}}, "run: expected text, not a mapping."),
        ({"run": "a\0b"}, "run: holds a NUL character"),
        ({"run": "é" * 70_000}, "run: is longer than 128,000 bytes."),
        *[({"hosts": "all", key: []}, "this is a play, not a job.") for key in ("tasks", "roles")],
        ({"node": 2}, 'node: unknown key. Did you mean "nodes"?'),
        ({"gpus": 2}, 'gpus: unknown key. Did you mean "resources.gpus"?'),
        ({"max_workers": 2}, 'max_workers: unknown key. Did you mean "parallel"?'),
        ({"command": "true"}, 'command: unknown key. Did you mean "run"?'),
        ({"resources": {"gpu": 1}}, 'resources.gpu: unknown key. Did you mean "gpus"?'),
        ({"retry": {"xyz": 1}}, "retry.xyz: unknown key. The keys are timeout, lost, oom, error."),
        ({"retry": 3}, "retry: expected a mapping"),
        *[({"nodes": nodes}, "nodes: expected a whole number from 1") for nodes in (0, -1, 1.5, True, "two")],
        ({"time": 240}, 'time: "240" has no unit.'),
        ({"resources": {"memory": 16}}, 'resources.memory: "16" has no unit.'),
        ({"resume": "maybe"}, "resume: expected true or false"),
        ({"if_active": "queued"}, 'if_active: "queued" is not a choice. Did you mean "queue"?'),
        ({"env": ["A=1"]}, "env: expected a mapping"),
        ({"env": {"A-B": "1"}}, 'env.A-B: "A-B" is not a variable name'),
        ({"env": {"A": False}}, "env.A: expected text, but YAML or Python has made this False."),
        ({"env": {"RANK": "1"}}, "env.RANK: jobyard sets RANK"),
        ({"secrets": "TOKEN"}, "secrets: expected a list"),
        ({"secrets": ["A"], "env": {"A": "1"}}, "secrets: A is also in env."),
        ({"secrets": ["A"], "pin": {"A": "/a"}}, "pin: A is also in secrets."),
        ({"chdir": "project"}, 'chdir: "project" is not a path on the target'),
        *[({"outputs": [glob]}, f'outputs.0: "{glob}" does not lie inside') for glob in ("/a", "~/a", "a/../..")],
        ({"include": ["dist"]}, "include: needs workdir"),
        ({"checkpoint": {"before": "5m"}}, "checkpoint: needs time"),
        ({"time": "1h", "checkpoint": {"signal": "USR1"}}, "checkpoint.before: is required."),
        ({"time": "1h", "checkpoint": {"before": "60m"}}, "checkpoint.before: must be shorter than time (1h)."),
        ({"time": "1h", "checkpoint": {"before": "5m", "signal": "KILL"}}, 'checkpoint.signal: "KILL" is not a'),
    ],
)
def test_refusals_name_the_field(fields, beginning):
    with pytest.raises(InvalidJob) as raised:
        parse(JOB | fields)
    assert str(raised.value).startswith(beginning)
