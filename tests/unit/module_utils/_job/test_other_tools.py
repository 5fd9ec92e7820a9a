import re

import pytest
from ansible_collections.jobyard.core.plugins.module_utils._job import fields, other_tools
from ansible_collections.jobyard.core.plugins.module_utils._job.errors import InvalidJob
from ansible_collections.jobyard.core.plugins.plugin_utils._jobfile import loading

SKYPILOT = """\
name: train
num_nodes: 2
resources:
  accelerators: H100:8
  image_id: docker:ubuntu
  use_spot: true
envs: {LR: 3}
file_mounts: {/data: s3://bucket}
run: python train.py
"""
DSTACK = """\
type: task
name: train
commands: [python train.py]
max_duration: 2h
volumes: [/data:/data]
resources: {gpu: 1}
"""


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        (SKYPILOT, {2: "nodes", 4: "resources.gpus", 5: "image", 6: "", 7: "env", 8: "workdir"}),
        (DSTACK, {1: "", 3: "run", 4: "time", 5: "mounts", 6: "gpus"}),
    ],
)
def test_one_refusal_answers_every_key(tmp_path, text, answers):
    (tmp_path / "job.yml").write_text(text)
    with pytest.raises(InvalidJob) as refusal:
        loading.load("job.yml", str(tmp_path), str, [], None)
    found = re.findall(r'^job.yml:(\d): \S+ (?:unknown key. Did you mean "(\S+)"\?)?', str(refusal.value), re.M)
    assert {int(line): field for line, field in found} == answers


def test_no_answer_hides_a_field_or_names_a_missing_one():
    resources = fields.FIELDS["resources"].kind.fields
    assert not other_tools._OF_A_JOB.keys() & fields.FIELDS and not other_tools._OF_RESOURCES.keys() & resources
    answers = " ".join([*other_tools._OF_A_JOB.values(), *other_tools._OF_RESOURCES.values()])
    assert set(re.findall(r'Did you mean "(\w+)', answers)) <= fields.FIELDS.keys()
